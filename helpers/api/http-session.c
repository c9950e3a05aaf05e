/* What a connection's process knows about its peer, and keeps from one request to the next. */
#include "http-session.h"

#include "paths.h"
#include "refusal.h"

/* A connection beyond its caller's limit lasts only long enough for the refusal. */
#define OVER_LIMIT_TIMEOUT SECOND

int session_init(Session *session, int socket) {
    *session = (Session){
        .socket = socket,
        .counted = COUNTED_CONNECTION_NONE,
        .deadline = now(CLOCK_MONOTONIC) + STRANGER_TIMEOUT,
    };
    service_init(&session->service, SBX_API_DIR);
    return peer_identify(socket, &session->peer);
}

int session_start(Session *session, bool is_local, Seat *seat, bool has_certificate) {
    /* Callers on the local socket are known by their uid. On any other kind of socket that would read as
     * 0. */
    if (is_local && !session->peer.is_unix)
        return -EAFNOSUPPORT;
    int hangup = peer_watch_for_hangup(session->socket);
    if (hangup < 0)
        return hangup;
    service_set_hangup(&session->service, hangup);
    service_load_settings(&session->service);

    session->seat = seat;
    session->is_local = is_local;
    session->uses_tls = has_certificate && !session->peer.is_unix;
    bool allows_plaintext = service_setting(&session->service, KEY_API_PLAINTEXT);
    session->is_exposed = !allows_plaintext && peer_is_exposed(&session->peer, session->uses_tls);
    return 0;
}

static int count_connection(Session *session, const Caller *caller, Error *error) {
    int r = caller_count_connection(&session->service, caller, &session->counted, error);
    if (r < 0)
        return r;
    if (!seat_mark_known(session->seat))
        return refuse(error, "busy", "the API has its limit of %u connections (APIMaxConnections=)",
                      seats_known_max());
    return 0;
}

int session_count_for(Session *session, const Caller *caller, Error *error) {
    int r = count_connection(session, caller, error);
    if (r < 0) {
        session_uncount(session);
        usec_t soon = now(CLOCK_MONOTONIC) + OVER_LIMIT_TIMEOUT;
        session->deadline = MIN(session->deadline, soon);
        return r;
    }
    session->deadline = FOREVER;
    return 0;
}

void session_uncount(Session *session) {
    usec_t current = now(CLOCK_MONOTONIC);

    counted_connection_done(&session->counted);
    session->deadline = MIN(session->deadline, current + STRANGER_TIMEOUT);
    seat_mark_stranger(session->seat, current);
}
