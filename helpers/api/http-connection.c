/* Serving one HTTP connection, through libmicrohttpd. */
#include "http-connection.h"

#include <fcntl.h>

#include "http-call.h"

#define IDLE_SECONDS 60U
#define DEADLINE_POLL_MS 1000
#define CONNECTION_MEMORY (160 * KIB)
/* The socket's buffer for a stream. The kernel doubles it. All output that is on its way to the caller has to
 * fit in half of an execution's ring, so that a caller who reconnects can still get what it missed. */
#define STREAM_SEND_BUFFER (128 * 1024)

static enum MHD_Result respond(Call *call, struct MHD_Connection *connection) {
    if (call_has_failed(call))
        reply_set_error(&call->reply, &call->request, &call->error);
    if (call->reply.stream)
        (void)setsockopt(call->session->socket, SOL_SOCKET, SO_SNDBUF, &(int){STREAM_SEND_BUFFER},
                         sizeof(int));
    return reply_send(&call->reply, call->request.id, call->route.allowed_methods, connection);
}

static bool has_body(struct MHD_Connection *connection) {
    if (http_header(connection, "Transfer-Encoding"))
        return true;
    const char *length = http_header(connection, "Content-Length");
    return length && !str_equal(length, "0");
}

static enum MHD_Result on_headers(Call *call, struct MHD_Connection *connection, const char *method,
                                  const char *path) {
    /* An answer at this point closes the connection. That is worth it only to avoid reading a refused
     * body. */
    int r = call_admit(call, connection, method, path);
    if (r < 0 && has_body(connection))
        return respond(call, connection);
    return MHD_YES;
}

/* libmicrohttpd calls this once for a request's headers, once for each piece of its body, and once at its
 * end. */
static enum MHD_Result on_request(void *session, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *upload,
                                  size_t *upload_size, void **state) {
    Call *call = *state;

    if (!call) {
        call = call_new(session);
        if (!call)
            return MHD_NO;
        *state = call;
        call->session->connection = connection;
        return on_headers(call, connection, method, path);
    }
    if (*upload_size > 0) {
        call_receive(call, upload, *upload_size);
        *upload_size = 0;
        /* No answer can be sent in the middle of a body, and a chunked body need never end. */
        return body_is_far_too_large(&call->body) ? MHD_NO : MHD_YES;
    }
    call_serve(call);
    /* The handler has served a whole WebSocket on the connection. */
    if (call->reply.status == MHD_HTTP_SWITCHING_PROTOCOLS)
        return MHD_NO;
    return respond(call, connection);
}

static void on_completed(void *session, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode code) {
    if (*state)
        call_end(TAKE(*state));
}

/* `tls` is NULL for plain text. */
static struct MHD_Daemon *start_daemon(Session *session, const Tls *tls) {
    struct MHD_OptionItem options[4] = {{MHD_OPTION_END}};
    unsigned flags = MHD_USE_NO_LISTEN_SOCKET;

    if (tls) {
        flags |= MHD_USE_TLS;
        options[0] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_MEM_CERT, 0, tls->certificate};
        options[1] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_MEM_KEY, 0, tls->key};
        options[2] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES};
        options[3] = (struct MHD_OptionItem){MHD_OPTION_END};
    }
    return MHD_start_daemon(flags, 0, NULL, NULL, on_request, session, MHD_OPTION_NOTIFY_COMPLETED,
                            on_completed, session, MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS,
                            MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_MEMORY, MHD_OPTION_ARRAY,
                            options, MHD_OPTION_END);
}

int connection_check_tls(const Tls *tls, Error *error) {
    struct MHD_Daemon *daemon = start_daemon(NULL, tls);

    if (!daemon)
        return tls_refuse_credentials(API_CREDENTIALS, error);
    MHD_stop_daemon(daemon);
    return 0;
}

void connection_turn_away(int fd, const char *why) {
    Session session;

    (void)session_init(&session, fd);
    Call *call = call_new(&session);
    if (!call)
        return;
    refuse(&call->error, "busy", "%s", why);
    reply_set_error(&call->reply, &call->request, &call->error);

    auto_free char *body = json_dumps(call->reply.json, JSON_FLAGS);
    if (body)
        dprintf(fd,
                "HTTP/1.1 503 Service Unavailable\r\n"
                "Content-Type: application/json\r\n"
                "Content-Length: %zu\r\n"
                "Request-Id: %s\r\n"
                "Retry-After: 1\r\n"
                "Connection: close\r\n"
                "\r\n%s",
                strlen(body), call->request.id, body);
    call_end(call);
}

static int run_until_closed(struct MHD_Daemon *daemon, Session *session) {
    /* From libmicrohttpd 1.0 on, an added connection is counted only after a first run. */
    (void)MHD_run(daemon);
    /* The second run reads what the peer has sent so far. From then on, any delay is the peer's. */
    (void)MHD_run(daemon);
    if (!session_is_counted(session))
        session_uncount(session);

    while (MHD_get_daemon_info(daemon, MHD_DAEMON_INFO_CURRENT_CONNECTIONS)->num_connections > 0) {
        if (now(CLOCK_MONOTONIC) >= session->deadline)
            return -ETIMEDOUT;
        int timeout_ms = session->deadline == FOREVER ? -1 : DEADLINE_POLL_MS;
        if (MHD_run_wait(daemon, timeout_ms) != MHD_YES)
            return -EIO;
    }
    return 0;
}

void connection_serve(int fd, bool is_local, Seat *seat, const Tls *tls) {
    static Session session;

    if (session_init(&session, fd) < 0)
        return;
    if (session_start(&session, is_local, seat, tls->key != NULL) < 0)
        return;
    struct MHD_Daemon *daemon = start_daemon(&session, session.uses_tls ? tls : NULL);
    if (!daemon)
        return;

    /* libmicrohttpd closes the descriptor that it is given, and peer_linger() needs it after that. */
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return;
    const Peer *peer = &session.peer;
    if (MHD_add_connection(daemon, copy, (const struct sockaddr *)&peer->address, peer->address_size) !=
        MHD_YES)
        return;
    if (run_until_closed(daemon, &session) < 0)
        return;
    session_uncount(&session);
    peer_linger(fd);
}
