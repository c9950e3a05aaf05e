/* Relays between a caller's WebSocket and a port of a sandbox. It copies the guest's bytes and parses none.
 *
 * The connection has this process to itself, so the relay uses its socket directly and libmicrohttpd waits.
 */
#include "port-websocket.h"

#include <poll.h>
#include <strings.h>

#include <gnutls/crypto.h>

#include "peer-stream.h"
#include "route-access.h"
#include "service-ports.h"
#include "text.h"
#include "websocket-frames.h"

#define ACCEPT_SUFFIX "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
#define SHA1_SIZE 20
/* Proxies drop a connection that is silent for a minute or so. */
#define HEARTBEAT_INTERVAL (20 * SECOND)
/* How long a caller may take to read what is queued when the connection ends. */
#define CLOSING_TIMEOUT MINUTE
/* A caller that sends pings and reads nothing gets no more pongs beyond this. */
#define QUEUE_MAX (256 * KIB)

typedef struct Relay {
    PeerStream caller;
    WebsocketReader reader;
    PortConnection port;
    Buffer to_guest;

    bool caller_ended, guest_ended; /* Each direction's end has been read. */
    bool caller_closed;             /* It has closed the WebSocket in order, and reads no more. */
    bool writing_ended;             /* The guest has had the end, or takes no more. */
} Relay;

static void relay_done(Relay *relay) {
    buffer_done(&relay->caller.in);
    buffer_done(&relay->caller.out);
    buffer_done(&relay->to_guest);
    port_connection_done(&relay->port);
}

/* The functions below return 0 to go on, or the CloseCode with which the connection ends. */

static int on_close(Relay *relay, const WebsocketPiece *piece) {
    bool is_normal = piece->size < 2 || (piece->bytes[0] << 8 | piece->bytes[1]) == CLOSE_NORMAL;

    if (!is_normal)
        return CLOSE_RESET;
    relay->caller_ended = true;
    relay->caller_closed = true;
    return 0;
}

static int on_piece(Relay *relay, const WebsocketPiece *piece) {
    int r = 0;

    if (piece->opcode == OPCODE_CLOSE)
        return on_close(relay, piece);
    if (piece->opcode == OPCODE_PING && buffer_size(&relay->caller.out) < QUEUE_MAX)
        r = websocket_write(&relay->caller.out, OPCODE_PONG, piece->bytes, piece->size);
    if (piece->opcode == OPCODE_BINARY) {
        if (relay->caller_ended)
            return CLOSE_PROTOCOL_ERROR;
        relay->caller_ended = piece->size == 0;
        if (!relay->writing_ended)
            r = buffer_append(&relay->to_guest, piece->bytes, piece->size);
    }
    return r < 0 ? CLOSE_RESET : 0;
}

static bool wants_callers_bytes(const Relay *relay) {
    return !relay->caller_closed && buffer_size(&relay->to_guest) == 0;
}

static int read_from_caller(Relay *relay) {
    WebsocketPiece piece;

    if (stream_read(&relay->caller) < 0)
        return CLOSE_RESET;
    while (!relay->caller_closed) {
        int r = websocket_read(&relay->reader, &relay->caller.in, &piece);
        if (r <= 0)
            return r < 0 ? CLOSE_PROTOCOL_ERROR : 0;
        r = on_piece(relay, &piece);
        if (r != 0)
            return r;
    }
    return 0;
}

/* A guest that takes no more may still have a reply to give, so a failed write ends nothing. */
static void write_to_guest(Relay *relay) {
    if (buffer_write(&relay->to_guest, relay->port.stream) < 0) {
        buffer_done(&relay->to_guest);
        relay->writing_ended = true;
    }
    if (relay->caller_ended && !relay->writing_ended && buffer_size(&relay->to_guest) == 0) {
        (void)shutdown(relay->port.stream, SHUT_WR);
        relay->writing_ended = true;
    }
}

static bool wants_guests_bytes(const Relay *relay) {
    return !relay->guest_ended && !relay->caller_closed && buffer_size(&relay->caller.out) == 0;
}

static int read_from_guest(Relay *relay) {
    static uint8_t block[WEBSOCKET_PAYLOAD_MAX];

    ssize_t n = read(relay->port.stream, block, sizeof block);
    if (n < 0)
        return errno == EAGAIN || errno == EINTR ? 0 : CLOSE_RESET;
    if (n == 0 && !port_ended_in_order(&relay->port))
        return CLOSE_RESET;
    relay->guest_ended = n == 0;
    if (websocket_write(&relay->caller.out, OPCODE_BINARY, block, (size_t)n) < 0)
        return CLOSE_RESET;
    return 0;
}

static int write_to_caller(Relay *relay) {
    for (;;) {
        ssize_t n = stream_write(&relay->caller);
        if (n <= 0)
            return n < 0 ? CLOSE_RESET : 0;
    }
}

static struct pollfd poll_entry(int fd, bool wants_to_read, const Buffer *to_write) {
    short events = 0;

    if (wants_to_read)
        events |= POLLIN;
    if (buffer_size(to_write) > 0)
        events |= POLLOUT;
    return (struct pollfd){.fd = events != 0 ? fd : -1, .events = events};
}

static int take_turn(Relay *relay, usec_t timeout) {
    PeerStream *caller = &relay->caller;
    struct pollfd fds[] = {
        poll_entry(caller->socket, wants_callers_bytes(relay), &caller->out),
        poll_entry(relay->port.stream, wants_guests_bytes(relay), &relay->to_guest),
    };
    int r = 0;

    bool tls_has_bytes =
        caller->tls && wants_callers_bytes(relay) && gnutls_record_check_pending(caller->tls) > 0;
    if (poll(fds, COUNT_OF(fds), tls_has_bytes ? 0 : (int)(timeout / MSEC) + 1) < 0 && errno != EINTR)
        return CLOSE_RESET;

    if (wants_callers_bytes(relay) && (tls_has_bytes || (fds[0].revents & ~POLLOUT)))
        r = read_from_caller(relay);
    if (r != 0)
        return r;
    write_to_guest(relay);
    if (wants_guests_bytes(relay) && (fds[1].revents & ~POLLOUT))
        r = read_from_guest(relay);
    if (r != 0)
        return r;

    if (relay->writing_ended && (relay->guest_ended || relay->caller_closed))
        return CLOSE_NORMAL;
    return write_to_caller(relay);
}

/* A connection can last for days, so it must not outlast its key. */
static bool key_was_revoked(const Call *call) {
    ON_EXIT(caller_done) Caller caller = {0};
    Error error = {0};

    const char *authorization = http_header(call->session->connection, "Authorization");
    (void)access_check(call->session, call->route.operation->access, authorization, &caller, &error);
    return has_reason(&error, "unauthorized");
}

static int beat(Relay *relay, const Call *call) {
    if (key_was_revoked(call))
        return CLOSE_NOT_ALLOWED;
    if (buffer_size(&relay->caller.out) == 0)
        (void)websocket_write(&relay->caller.out, OPCODE_PONG, NULL, 0);
    return 0;
}

static CloseCode relay_until_over(Relay *relay, const Call *call) {
    usec_t next_beat = now(CLOCK_MONOTONIC) + HEARTBEAT_INTERVAL;
    int code = 0;

    while (code == 0) {
        usec_t current = now(CLOCK_MONOTONIC);

        if (current < next_beat)
            code = take_turn(relay, next_beat - current);
        else {
            code = beat(relay, call);
            next_beat = current + HEARTBEAT_INTERVAL;
        }
    }
    return code;
}

static void finish(Relay *relay, CloseCode code) {
    uint8_t payload[] = {(uint8_t)(code >> 8), (uint8_t)code};

    if (code == CLOSE_NORMAL)
        port_connection_done(&relay->port);
    else
        port_reset(&relay->port);
    if (websocket_write(&relay->caller.out, OPCODE_CLOSE, payload, sizeof payload) < 0)
        return;
    if (stream_flush(&relay->caller, now(CLOCK_MONOTONIC) + CLOSING_TIMEOUT) >= 0)
        stream_finish(&relay->caller);
}

/* Returns the value of Sec-WebSocket-Key, or NULL if the request does not ask for a WebSocket. */
static const char *websocket_key(const Call *call) {
    const char *upgrade = http_header(call->session->connection, "Upgrade");
    const char *version = http_header(call->session->connection, "Sec-WebSocket-Version");

    if (!upgrade || strcasecmp(upgrade, "websocket") != 0 || !version || !str_equal(version, "13"))
        return NULL;
    return http_header(call->session->connection, "Sec-WebSocket-Key");
}

static int queue_handshake(Buffer *out, const char *key, const char *request_id) {
    uint8_t hash[SHA1_SIZE];

    auto_free char *challenge = text_format("%s" ACCEPT_SUFFIX, key);
    if (!challenge || gnutls_hash_fast(GNUTLS_DIG_SHA1, challenge, strlen(challenge), hash) < 0)
        return -ENOMEM;
    auto_json json_t *accept = json_base64(hash, sizeof hash);
    auto_free char *head = text_format("HTTP/1.1 101 Switching Protocols\r\n"
                                       "Upgrade: websocket\r\n"
                                       "Connection: Upgrade\r\n"
                                       "Sec-WebSocket-Accept: %s\r\n"
                                       "Request-Id: %s\r\n"
                                       "\r\n",
                                       json_string_value(accept) ?: "", request_id);
    if (!accept || !head)
        return -ENOMEM;
    return buffer_append(out, head, strlen(head));
}

int port_websocket_serve(Call *call, Error *error) {
    ON_EXIT(relay_done) Relay relay = {.caller.socket = call->session->socket, .port = PORT_CONNECTION_NONE};
    uint16_t number = (uint16_t)json_number_value(json_object_get(call->route.arguments, "port"));
    auto_close int turn = -1;

    int r = target_find(&call->request, route_text(&call->route, "sandbox"), error);
    if (r < 0)
        return r;
    const char *key = websocket_key(call);
    if (!key)
        return refuse(error, "bad_request",
                      "this operation is a WebSocket; if a proxy is in front of the API, it must pass on the "
                      "headers Upgrade and Connection");
    if (queue_handshake(&relay.caller.out, key, call->request.id) < 0)
        return error_oom(error);
    r = port_open(&call->request, number, &relay.port, &turn, error);
    if (r < 0)
        return r;

    reply_set_status(&call->reply, MHD_HTTP_SWITCHING_PROTOCOLS);
    if (call->session->uses_tls)
        relay.caller.tls =
            MHD_get_connection_info(call->session->connection, MHD_CONNECTION_INFO_GNUTLS_SESSION)
                ->tls_session;
    finish(&relay, relay_until_over(&relay, call));
    return 0;
}
