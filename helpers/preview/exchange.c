/* Passes one request to a guest and its reply to the visitor. */
#include "exchange.h"

#include <poll.h>
#include <sys/socket.h>

#include "client.h"

/* Nothing more is read for a side that has this much waiting for it. */
#define QUEUE_MAX (256 * KIB)

/* How long an exchange may go without a byte in either direction: */
#define VISITOR_TIMEOUT MINUTE        /* while it waits for the visitor to send a body, or to read */
#define REPLY_TIMEOUT (5 * MINUTE)    /* until the reply starts */
#define STREAM_TIMEOUT HOUR           /* from then on */
#define LEFTOVER_TIMEOUT (2 * SECOND) /* for the rest of a body that the guest did not wait for */
/* A stream ends this soon after its token has expired or has been withdrawn. */
#define CHECK_INTERVAL (2 * SECOND)

#define CONTINUE "HTTP/1.1 100 Continue" CRLF CRLF

/* Each step returns 1 if it moved something, and 0 if it has to wait. */

static bool expects_more_from_visitor(const Exchange *exchange) {
    return exchange->is_upgraded || !body_has_ended(&exchange->request->sent.body);
}

/* A pipelined request stays unread until this exchange is over. */
static bool may_read_visitor(const Exchange *exchange) {
    return expects_more_from_visitor(exchange) && buffer_size(&exchange->to_guest) < QUEUE_MAX;
}

static bool may_read_parser(const Exchange *exchange) {
    return !exchange->reply_has_ended && buffer_size(&exchange->visitor->out) < QUEUE_MAX;
}

static int pass_websocket(Exchange *exchange, Error *error) {
    Buffer *in = &exchange->visitor->in;

    if (!exchange->speaks_websocket) {
        if (buffer_size(in) < WEBSOCKET_START_SIZE)
            return 0;
        if (!is_websocket_start(buffer_data(in)))
            return refuse(error, "bad_request", "what follows the upgrade is not a WebSocket's frame");
        exchange->speaks_websocket = true;
    }
    if (buffer_append(&exchange->to_guest, buffer_data(in), buffer_size(in)) < 0)
        return error_oom(error);
    buffer_consume(in, buffer_size(in));
    return 0;
}

static int pass_input(Exchange *exchange, Error *error) {
    if (exchange->is_upgraded)
        return pass_websocket(exchange, error);
    int r = body_pass(&exchange->request->sent.body, &exchange->visitor->in, &exchange->to_guest);
    if (r < 0)
        return refuse(error, "bad_request", "the request's chunks are malformed");
    return 0;
}

static int read_visitor(Exchange *exchange, Error *error) {
    if (!may_read_visitor(exchange))
        return 0;
    ssize_t n = stream_read(exchange->visitor);
    if (n < 0)
        return client_interrupted(error);
    if (n == 0)
        return 0;
    int r = pass_input(exchange, error);
    return r < 0 ? r : 1;
}

/* A guest may reply without reading the whole request. The rest is then dropped. */
static int write_guest(Exchange *exchange, Error *error) {
    Buffer *queue = &exchange->to_guest;
    size_t size = buffer_size(queue);

    if (size == 0)
        return 0;
    if (!exchange->guest_stopped_reading) {
        ssize_t n = send(exchange->port->connection.stream, buffer_data(queue), size, MSG_DONTWAIT);
        if (n < 0 && (errno == EAGAIN || errno == EINTR))
            return 0;
        if (n < 0)
            exchange->guest_stopped_reading = true;
        else
            size = (size_t)n;
    }
    buffer_consume(queue, size);
    return 1;
}

static int take_packet(Exchange *exchange, const uint8_t *packet, size_t size, Error *error) {
    switch (packet[0]) {
    case PACKET_BYTES:
        exchange->has_replied = true;
        if (buffer_append(&exchange->visitor->out, packet + 1, size - 1) < 0)
            return error_oom(error);
        return 0;
    case PACKET_UPGRADED:
        /* The parser has read hostile bytes, so it is not believed about what the visitor asked for. */
        if (!exchange->request->wants_websocket)
            break;
        exchange->is_upgraded = true;
        return pass_input(exchange, error);
    case PACKET_INPUT_ENDED:
        if (guest_port_ended_in_order(exchange->port))
            return 0;
        return refuse(error, "no_reply", "the connection to the guest was reset");
    case PACKET_END_KEEP_ALIVE:
    case PACKET_END_CLOSE:
        exchange->reply_has_ended = true;
        exchange->keeps_alive = packet[0] == PACKET_END_KEEP_ALIVE && !exchange->is_upgraded;
        return 0;
    case PACKET_CUT_SHORT:
        return refuse(error, "no_reply", "the guest closed the connection before its reply was complete");
    default:
        break;
    }
    return refuse(error, "bad_reply", "the guest's reply is malformed");
}

static int read_parser(Exchange *exchange, Error *error) {
    static uint8_t packet[REPLY_PACKET_MAX];

    if (!may_read_parser(exchange))
        return 0;
    ssize_t n = recv(exchange->port->packets, packet, sizeof packet, MSG_DONTWAIT);
    if (n < 0 && (errno == EAGAIN || errno == EINTR))
        return 0;
    if (n <= 0)
        return refuse(error, "host_error", "sbx-preview-reply ended before the reply did");
    int r = take_packet(exchange, packet, (size_t)n, error);
    return r < 0 ? r : 1;
}

static int write_visitor(Exchange *exchange, Error *error) {
    ssize_t n = stream_write(exchange->visitor);
    if (n < 0)
        return client_interrupted(error);
    return n > 0;
}

static int run_steps(Exchange *exchange, Error *error) {
    static int (*const steps[])(Exchange *, Error *) = {read_visitor, write_guest, read_parser,
                                                        write_visitor};
    int moved = 0;

    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        int r = steps[i](exchange, error);
        if (r < 0)
            return r;
        moved |= r;
    }
    return moved;
}

/* Waits until a step can move, or for a second at most. */
static int await_events(const Exchange *exchange, Error *error) {
    struct pollfd visitor = {.fd = exchange->visitor->socket};

    /* While the visitor's bytes are read, their end shows that it has gone, and none of them is lost. */
    if (may_read_visitor(exchange))
        visitor.events |= POLLIN;
    if (!expects_more_from_visitor(exchange))
        visitor.events |= POLLRDHUP;
    if (buffer_size(&exchange->visitor->out) > 0)
        visitor.events |= POLLOUT;
    struct pollfd fds[] = {
        visitor,
        {.fd = buffer_size(&exchange->to_guest) > 0 ? exchange->port->connection.stream : -1,
         .events = POLLOUT},
        {.fd = may_read_parser(exchange) ? exchange->port->packets : -1, .events = POLLIN},
    };

    if (poll(fds, COUNT_OF(fds), SECOND / MSEC) < 0 && errno != EINTR)
        return error_system(error, errno, "cannot wait for the visitor and the guest");
    if (fds[0].revents & (POLLRDHUP | POLLHUP | POLLERR))
        return client_interrupted(error);
    return 0;
}

static int check_silence(const Exchange *exchange, usec_t silence, Error *error) {
    bool awaits_body = !exchange->has_replied && may_read_visitor(exchange);
    bool awaits_reading = buffer_size(&exchange->visitor->out) > 0;

    if ((awaits_body || awaits_reading) && silence >= VISITOR_TIMEOUT)
        return refuse(error, "request_timeout", "the visitor has stalled");
    if (silence >= (exchange->has_replied ? STREAM_TIMEOUT : REPLY_TIMEOUT))
        return refuse(error, "reply_timeout", "the guest has been silent for too long");
    return 0;
}

static int check_still_admitted(Exchange *exchange, usec_t current, Error *error) {
    if (current < exchange->next_check)
        return 0;
    exchange->next_check = current + CHECK_INTERVAL;

    int r = preview_check(exchange->service, exchange->admission->preview, error);
    if (r == 0)
        return refuse(error, "unauthorized", "the preview has expired, or has been withdrawn");
    return r;
}

static int advance(Exchange *exchange, Error *error) {
    int moved = run_steps(exchange, error);
    if (moved < 0)
        return moved;

    usec_t current = now(CLOCK_MONOTONIC);
    if (moved)
        exchange->last_progress = current;
    int r = check_still_admitted(exchange, current, error);
    if (r < 0 || moved)
        return r;
    r = check_silence(exchange, current - exchange->last_progress, error);
    if (r < 0)
        return r;
    return await_events(exchange, error);
}

/* Reads the rest of a body that the guest did not wait for. Returns whether that reached the next request. */
static bool drop_rest_of_body(Exchange *exchange) {
    usec_t deadline = now(CLOCK_MONOTONIC) + LEFTOVER_TIMEOUT;

    while (!body_has_ended(&exchange->request->sent.body)) {
        if (now(CLOCK_MONOTONIC) >= deadline || stream_await_input(exchange->visitor, deadline) < 0)
            return false;
        if (pass_input(exchange, &(Error){0}) < 0)
            return false;
        buffer_done(&exchange->to_guest);
    }
    return true;
}

static int begin(Exchange *exchange, Error *error) {
    exchange->last_progress = now(CLOCK_MONOTONIC);
    exchange->next_check = exchange->last_progress + CHECK_INTERVAL;

    if (visitor_request_write(exchange->request, &exchange->to_guest) < 0)
        return error_oom(error);
    if (exchange->request->sent.expects_continue)
        if (buffer_append(&exchange->visitor->out, CONTINUE, strlen(CONTINUE)) < 0)
            return error_oom(error);
    return pass_input(exchange, error);
}

int exchange_run(Exchange *exchange, Error *error) {
    int r = begin(exchange, error);
    while (r >= 0 && (!exchange->reply_has_ended || buffer_size(&exchange->visitor->out) > 0))
        r = advance(exchange, error);
    if (r < 0)
        return r;

    guest_port_done(exchange->port);
    exchange->keeps_alive = exchange->keeps_alive && drop_rest_of_body(exchange);
    return 0;
}

void exchange_done(Exchange *exchange) {
    buffer_done(&exchange->to_guest);
}
