/* Serving the requests on one connection. */
#include "session.h"

#include <malloc.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "access.h"
#include "call-stages.h"
#include "client-port.h"
#include "failure.h"
#include "paths.h"
#include "request-record.h"
#include "route.h"

/* E2B's SDKs keep an idle connection for 300 seconds. A client that closes first never sends into a closed
 * one.
 */
#define IDLE_TIMEOUT (310 * SECOND)
#define KEY_CHECK_INTERVAL (3 * SECOND)

int session_admit(Session *session, const Caller *caller, Error *error) {
    int r = caller_count_connection(&session->service, caller, &session->counted, error);
    if (r < 0)
        return r;
    if (!seat_mark_known(session->seat))
        return refuse(error, "busy", "the host has its limit of %u requests under way (APIMaxConnections=)",
                      seats_known_max());
    r = caller_check_rate(caller, error);
    if (r < 0)
        return r;
    session->deadline = FOREVER;
    return 0;
}

/* Between requests a connection is a stranger's. So the clients' pools of idle connections count against no
 * limit, and give way to a new connection if seats are short. */
static void release(Session *session) {
    usec_t current = now(CLOCK_MONOTONIC);

    counted_connection_done(&session->counted);
    seat_mark_stranger(session->seat, current);
    if (session_is_admitted(session))
        session->deadline = current + IDLE_TIMEOUT;
}

static void call_done(Call *call) {
    buffer_done(&call->reply_headers);
    buffer_done(&call->body);
    sandbox_record_done(&call->sandbox);
    request_done(&call->request);
    json_decref(TAKE(call->arguments));
    request_head_done(&call->http);
}

void call_trim_memory(Call *call) {
    Session *session = call->session;

    sql_close(&session->service.registry);
    buffer_done(&call->body);
    if (buffer_size(&session->stream.in) == 0)
        buffer_done(&session->stream.in);
    (void)malloc_trim(0);
}

int call_check_key(Call *call, Error *error) {
    Service *service = &call->session->service;
    usec_t current = now(CLOCK_MONOTONIC);

    if (!session_is_admitted(call->session) || current < call->key_checked + KEY_CHECK_INTERVAL)
        return 0;
    bool was_trimmed = !sql_is_open(&service->registry);
    int r = caller_check_key(service, &call->request.caller, error);
    if (r < 0)
        return r;
    call->key_checked = current;
    if (was_trimmed) {
        sql_close(&service->registry);
        (void)malloc_trim(0);
    }
    return 0;
}

static int read_head(Call *call, Error *error) {
    Session *session = call->session;

    if (now(CLOCK_MONOTONIC) >= session->deadline)
        return client_interrupted(error);
    for (;;) {
        int r = request_head_take(&call->http, &session->stream.in);
        if (r > 0)
            return 0;
        if (r < 0) {
            /* The next request's start is unknown after a malformed one. */
            call->http.keeps_alive = false;
            return refuse(error, "bad_request", "the request's head is %s",
                          r == -E2BIG ? "above the limits" : "malformed");
        }
        if (stream_await_input(&session->stream, session->deadline) < 0)
            return client_interrupted(error);
    }
}

static int check_transport(const Session *session, Error *error) {
    int r = service_check_settings(&session->service, error);
    if (r < 0)
        return r;
    if (service_setting(&session->service, KEY_API_PLAINTEXT))
        return 0;
    if (peer_is_exposed(&session->peer, session->stream.tls != NULL))
        return refuse(error, "needs_tls",
                      "beyond the loopback, this host answers only over TLS; see sbx-e2b(8)");
    return 0;
}

static int answer(Call *call, Error *error) {
    int r = read_head(call, error);
    if (r < 0)
        return r;
    call->request.began = now(CLOCK_MONOTONIC);
    call->key_checked = call->request.began;
    r = check_transport(call->session, error);
    if (r < 0)
        return r;
    r = route_find(call, error);
    if (r < 0)
        return r;
    r = access_check(call, error);
    if (r < 0)
        return r;
    r = call->route->run(call, error);
    if (r < 0)
        return r;
    return call_end_reply(call, error);
}

static void log_call(const Call *call, const Error *error) {
    RequestRecord record = {
        .operation = call->route ? call->route->name : NULL,
        .peer = call->session->peer.name,
        .status = call->status,
        .duration = now(CLOCK_MONOTONIC) - call->request.began,
    };

    request_log(&call->request, &record, error);
}

/* Returns 1 if the connection can take another request, and 0 if it is to be closed in order. */
static int serve_request(Session *session) {
    ON_EXIT(call_done) Call call = {.session = session};
    Error error = {0};

    int r = request_init(&call.request, &session->service);
    if (r < 0)
        return r;
    r = answer(&call, &error);
    if (r == -EINTR && !call.route)
        return 0;

    if (r >= 0)
        error = (Error){0};
    else {
        Failure failure = failure_explain(&call, r, &error);
        if (call.reply_state == REPLY_NOT_BEGUN)
            (void)failure_reply(&call, &failure, &error);
    }
    log_call(&call, &error);
    if (call.reply_state != REPLY_COMPLETE)
        return -ECONNABORTED;
    /* A sandbox does not pause while a request is connected to it, and the rest of a body may take long. */
    connection_done(&call.request.target.connection);
    call.request.target.connection = CONNECTION_NONE;
    return call.keeps_alive && call_skip_body(&call);
}

static int start(Session *session, const Tls *tls) {
    int fd = session->stream.socket;

    int r = peer_identify(fd, &session->peer);
    if (r < 0)
        return r;
    int hangup = peer_watch_for_hangup(fd);
    if (hangup < 0)
        return hangup;
    service_set_hangup(&session->service, hangup);
    service_load_settings(&session->service);

    /* A command's output must go out at once. And a client that vanishes must not hold its stream for ever.
     */
    (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    (void)setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    seat_mark_stranger(session->seat, now(CLOCK_MONOTONIC));
    if (tls->key && !session->peer.is_unix)
        return stream_start_tls(&session->stream, session->deadline);
    return 0;
}

void session_serve(int fd, bool is_relayed, Seat *seat, const Tls *tls) {
    static Session session;
    int r;

    session = (Session){
        .stream.socket = fd,
        .is_relayed = is_relayed,
        .seat = seat,
        .counted = COUNTED_CONNECTION_NONE,
        .deadline = now(CLOCK_MONOTONIC) + STRANGER_TIMEOUT,
    };
    service_init(&session.service, SBX_API_DIR);
    if (start(&session, tls) < 0)
        return;
    do {
        r = serve_request(&session);
        release(&session);
    } while (r > 0);

    /* A reply that was cut short must not pass for a complete one. */
    if (r < 0)
        socket_reset_on_close(fd, true);
    else
        stream_finish(&session.stream);
}
