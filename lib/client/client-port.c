/* Opens a connection to a port of a guest, and relays a socket to it. */
#include "client-port.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "client-feature.h"
#include "client-link.h"
#include "packet.h"

/* The guest's kernel waits half a minute for a listener whose backlog is full, and a save may come between.
 */
#define OPEN_TIMEOUT (2 * MINUTE)
#define REPLY_READ_SIZE (2 * KIB)
#define RELAY_BLOCK (256 * KIB)

void port_connection_done(PortConnection *port) {
    fd_close(&port->stream);
    link_done(&port->control);
}

/* As client_pump(), but keeps a descriptor that comes along. */
static int receive_with_descriptor(Connection *connection, int *stream, Error *error) {
    Link *link = &connection->link;
    struct pollfd fds[] = {{link->fd, POLLIN, 0}, {client_interrupt_fd(), POLLIN, 0}};
    char bytes[REPLY_READ_SIZE];

    if (poll(fds, COUNT_OF(fds), OPEN_TIMEOUT / MSEC) == 0) {
        error_set(error, ETIMEDOUT, "the sandbox neither accepted nor refused the connection");
        return error_reason(error, ETIMEDOUT, "unresponsive");
    }
    if (fds[1].revents)
        return client_interrupted(error);

    ssize_t n = packet_receive(link->fd, bytes, sizeof bytes, *stream < 0 ? stream : NULL);
    if (n == -EAGAIN || n == -EINTR)
        return 0;
    if (n <= 0)
        return client_gone(error);
    if (buffer_append(&link->in, bytes, (size_t)n) < 0)
        return error_oom(error);
    return 0;
}

static int await_stream(Connection *connection, int *stream, Error *error) {
    for (;;) {
        Frame frame;

        int r = client_next_frame(connection, &frame, error);
        if (r > 0 && frame.type == FRAME_MESSAGE)
            return client_parse_reply(&frame, NULL, error);
        if (r == 0)
            r = receive_with_descriptor(connection, stream, error);
        if (r < 0)
            return r;
    }
}

int client_open_port(Connection *connection, uint16_t number, PortConnection *ret, Error *error) {
    auto_close int stream = -1;

    /* An old supervisor does nothing for a request that it does not know. So the feature is looked at only
     * after a refusal, which saves each connection a round trip. */
    const char *feature = link_feature_name(LINK_FEATURE_PORTS);
    client_request(connection, "port", json_pack("{s:i,s:[s]}", "port", number, "needs", feature));
    (void)link_flush(&connection->link);

    int r = await_stream(connection, &stream, error);
    if (r == -EREMOTE && str_equal(error->reason, "bad_request")) {
        Error too_old = {0};

        if (client_require_feature(connection, LINK_FEATURE_PORTS, &too_old) == -EREMOTE)
            *error = too_old;
    }
    if (r < 0)
        return r;
    if (stream < 0)
        return error_system(error, EMFILE, "cannot take the connection to port %u", number);

    *ret = (PortConnection){.stream = take_fd(&stream), .control = connection->link};
    connection->link = (Link){.fd = -1};
    return 0;
}

bool port_ended_in_order(PortConnection *port) {
    (void)link_fill(&port->control);
    /* The supervisor's EOF is the only frame that follows its reply. */
    return buffer_size(&port->control.in) > 0;
}

void port_reset(PortConnection *port) {
    link_send(&port->control, FRAME_KILL, 0, 0, NULL, 0);
    (void)link_flush(&port->control);
    port_connection_done(port);
}

/* One direction of a relay. */
typedef struct Flow {
    int from, to;
    Buffer pending;
    bool read_ended;
    bool write_failed; /* `to` takes no more, but may still have bytes for the other direction. */
} Flow;

static void flow_done(Flow *flow) {
    buffer_done(&flow->pending);
}

static bool flow_wants_to_read(const Flow *flow) {
    return !flow->read_ended && !flow->write_failed && buffer_size(&flow->pending) == 0;
}

static bool flow_is_over(const Flow *flow) {
    return flow->read_ended || flow->write_failed;
}

/* Reads only when everything before has been written, so the end never overtakes the bytes. */
static int flow_read(Flow *flow) {
    Buffer *pending = &flow->pending;

    int r = buffer_reserve(pending, RELAY_BLOCK);
    if (r < 0)
        return r;
    ssize_t n = read(flow->from, pending->memory + pending->end, RELAY_BLOCK);
    if (n < 0)
        return errno == EAGAIN || errno == EINTR ? 0 : -errno;
    pending->end += (size_t)n;
    flow->read_ended = n == 0;
    return 0;
}

static int flow_advance(Flow *flow, short from_revents, PortConnection *port) {
    if (flow_wants_to_read(flow) && (from_revents & ~POLLOUT)) {
        int r = flow_read(flow);
        if (r < 0)
            return r;
        if (flow->read_ended && flow->from == port->stream && !port_ended_in_order(port))
            return -ECONNRESET;
        if (flow->read_ended)
            (void)shutdown(flow->to, SHUT_WR);
    }

    ssize_t n = buffer_write(&flow->pending, flow->to);
    if (n < 0 && flow->from == port->stream)
        return (int)n;
    if (n < 0) {
        flow->write_failed = true;
        buffer_done(&flow->pending);
    }
    return 0;
}

/* `outgoing` reads from the descriptor, and `incoming` writes to it. */
static struct pollfd poll_entry(const Flow *outgoing, const Flow *incoming) {
    short events = 0;

    if (flow_wants_to_read(outgoing))
        events |= POLLIN;
    if (buffer_size(&incoming->pending) > 0)
        events |= POLLOUT;
    /* A descriptor that has been read to its end is still watched for a hang-up. */
    bool is_watched = events != 0 || outgoing->read_ended;
    return (struct pollfd){.fd = is_watched ? outgoing->from : -1, .events = events};
}

static int relay_until_over(PortConnection *port, int fd) {
    ON_EXIT(flow_done) Flow up = {.from = fd, .to = port->stream}, down = {.from = port->stream, .to = fd};

    while (!flow_is_over(&up) || !flow_is_over(&down)) {
        struct pollfd fds[] = {
            poll_entry(&up, &down), poll_entry(&down, &up), {client_interrupt_fd(), POLLIN, 0}};

        if (poll(fds, COUNT_OF(fds), -1) < 0 && errno != EINTR)
            return -errno;
        if (fds[2].revents)
            return -EINTR;
        if (up.read_ended && (fds[0].revents & (POLLHUP | POLLERR)))
            return -ECONNRESET;
        if (down.read_ended && (fds[1].revents & (POLLHUP | POLLERR)))
            return 0;

        int r = flow_advance(&up, fds[0].revents, port);
        if (r < 0)
            return r;
        r = flow_advance(&down, fds[1].revents, port);
        if (r < 0)
            return r;
    }
    return 0;
}

void socket_reset_on_close(int fd, bool reset) {
    struct linger linger = {.l_onoff = reset, .l_linger = 0};

    (void)setsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, sizeof linger);
}

int port_relay(PortConnection *port, int fd, Error *error) {
    if (fcntl(fd, F_SETFL, O_NONBLOCK) < 0)
        return error_system(error, errno, "cannot relay the connection");

    /* The peer then sees a reset even if this process is killed. */
    socket_reset_on_close(fd, true);
    int r = relay_until_over(port, fd);
    if (r >= 0) {
        socket_reset_on_close(fd, false);
        return 0;
    }
    port_reset(port);
    if (r == -EINTR)
        return client_interrupted(error);
    return error_set(error, ECONNRESET, "the connection was reset");
}
