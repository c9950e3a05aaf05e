/* Which connections a listener keeps when it has too many.
 *
 * Each connection's process has a seat in memory that it shares with the listening process. A connection is
 * a stranger's until it presents a valid key, or the uid of a local user. Only known callers count against
 * APIMaxConnections=. Strangers have the seats that are left, and some more, but only until a new connection
 * needs one. So whatever strangers hold, a new connection gets the chance to present its key.
 *
 * The preview listener has seats of its own, with a token for a key and PreviewMaxConnections= for the limit.
 */
#pragma once

#include "base.h"

typedef struct Seat Seat;

/* A new connection is not dropped for this long, which covers a TLS handshake across the world. */
#define SEAT_GRACE (500 * MSEC)
/* Until a request has been authenticated, anybody could be holding the connection open. */
#define STRANGER_TIMEOUT (10 * SECOND)

/* Must be called before the first fork. `known_max` is the limit for known callers. */
int seats_init(unsigned known_max);
unsigned seats_known_max(void);

typedef struct SeatCounts {
    unsigned known, strangers;
    uint64_t dropped; /* How many strangers have lost their seat to a new connection. */
} SeatCounts;

SeatCounts seats_count(void);

/* For the listening process. Times are on the monotonic clock. */

/* Returns whether seat_take() may be called. If that took a stranger's seat away, *ret_dropped is the process
 * that the caller must kill, and otherwise it is 0. */
bool seats_make_room(bool is_local, usec_t current, pid_t *ret_dropped);
/* Connections with the same `origin` come from the same address or user. */
Seat *seat_take(uint64_t origin, bool is_local, usec_t current);
void seat_set_process(Seat *seat, pid_t pid);
void seat_free(Seat *seat);
/* Returns whether the process had been dropped. */
bool seats_free_process(pid_t pid);

/* For a connection's own process. */

/* Returns false if known callers have all their seats, or if this one has just been taken away. */
bool seat_mark_known(Seat *seat);
/* Makes it a stranger's seat, and starts its grace. A stranger cannot renew the grace by calling again. */
void seat_mark_stranger(Seat *seat, usec_t current);
