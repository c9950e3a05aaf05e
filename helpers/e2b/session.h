/* One connection to sbx-e2b, and what its process keeps from one request to the next. */
#pragma once

#include "caller.h"
#include "peer-stream.h"
#include "peer.h"
#include "seats.h"

typedef struct Session {
    PeerStream stream;
    Peer peer;
    bool is_relayed; /* It comes from the preview listener, and may address only sandboxes. */
    Service service;

    Seat *seat;
    CountedConnection counted;
    /* Until this time, on the monotonic clock, the request must have shown a key or a token. It is FOREVER
     * once it has. */
    usec_t deadline;
} Session;

/* Counts the request against its caller's limits and the listener's. That lifts the deadline. */
int session_admit(Session *session, const Caller *caller, Error *error);

static inline bool session_is_admitted(const Session *session) {
    return session->deadline == FOREVER;
}

/* The deadline of a wait that an admitted request may spend `patience` on. */
static inline usec_t session_deadline(const Session *session, usec_t patience) {
    return session_is_admitted(session) ? now(CLOCK_MONOTONIC) + patience : session->deadline;
}

/* The member `serve` of a Server. */
void session_serve(int fd, bool is_relayed, Seat *seat, const Tls *tls);
