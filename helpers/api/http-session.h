/* What a connection's process knows about its peer, and keeps from one request to the next. */
#pragma once

#include "caller.h"
#include "peer.h"
#include "seats.h"

typedef struct Session {
    int socket;
    struct MHD_Connection *connection; /* It is set once a request has begun. */
    Peer peer;
    bool is_local; /* It is on the local socket, where a caller needs no key. */
    bool uses_tls;
    bool is_exposed; /* It is in plain text beyond the loopback, and the admin has not allowed that. */

    Service service;
    Seat *seat;
    CountedConnection counted;
    /* The connection is dropped at this time, on the monotonic clock, unless it counts against a caller by
     * then. */
    usec_t deadline;
} Session;

/* Identifies the peer, and nothing more. The session is initialized even if this fails. */
int session_init(Session *session, int socket);
/* Prepares the session to serve requests. */
int session_start(Session *session, bool is_local, Seat *seat, bool has_certificate);

/* Counts the connection against the caller's limit and the API's. That lifts the deadline. */
int session_count_for(Session *session, const Caller *caller, Error *error);
/* Makes it a stranger's connection, which has a deadline and may be dropped for a new one. */
void session_uncount(Session *session);

static inline bool session_is_counted(const Session *session) {
    return session->deadline == FOREVER;
}
