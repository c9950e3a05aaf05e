/* The guest's end of the connections to its ports. port-stream.h has the protocol. */
#include "port-connector.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

/* A listener whose backlog is full ignores a SYN. With this many repeats, the kernel gives up after 31 s. */
#define SYN_REPEATS 4

/* A server that binds "localhost" may have either address, so the two are tried in this order. */
typedef enum Phase {
    PHASE_NEW,
    PHASE_TRYING_IPV4,
    PHASE_TRYING_IPV6,
    PHASE_CONNECTED,
} Phase;

typedef struct Port {
    PortStream stream;
    Phase phase;
    uint16_t number;
    bool has_news; /* A frame has come since ports_settle() last ran. */
} Port;

typedef union Address {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
} Address;

static Port ports[PORT_CONNECTIONS_MAX];
/* The owner of each entry that ports_prepare_poll() has filled. */
static Port *polled[PORT_CONNECTIONS_MAX];
/* Polling starts here, so that the connections take turns while the link is the limit. */
static size_t next_turn;

void ports_reset(void) {
    for (Port *port = ports; port < ports + PORT_CONNECTIONS_MAX; port++) {
        if (port->stream.channel == 0)
            continue;
        port_stream_close_socket(&port->stream);
        *port = (Port){0};
    }
}

static int on_open(Port *port, const Frame *frame) {
    uint64_t window = frame_number(frame, "window", LINK_WINDOW);

    if (port->stream.channel != 0)
        return -EPROTO;
    port->stream = (PortStream){.channel = frame->channel, .window = (uint32_t)window, .fd = -1};
    port->number = (uint16_t)frame_number(frame, "port", 0);
    return 0;
}

int ports_handle_frame(const Frame *frame) {
    uint32_t index = frame->channel & ~TUNNEL_BIT;

    if (index >= PORT_CONNECTIONS_MAX)
        return -EPROTO;
    Port *port = &ports[index];
    port->has_news = true;
    if (frame->type == FRAME_OPEN)
        return on_open(port, frame);

    int r = port_stream_on_frame(&port->stream, frame);
    /* The next frame may already use this channel again. */
    if (port->stream.closed && port->stream.peer_closed)
        *port = (Port){0};
    return r;
}

static int begin_connecting(int family, uint16_t number) {
    Address address = {
        .ipv6 = {.sin6_family = AF_INET6, .sin6_port = htons(number), .sin6_addr = in6addr_loopback}};

    if (family == AF_INET)
        address.ipv4 = (struct sockaddr_in){
            .sin_family = AF_INET,
            .sin_port = htons(number),
            .sin_addr.s_addr = htonl(INADDR_LOOPBACK),
        };
    auto_close int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    (void)setsockopt(fd, IPPROTO_TCP, TCP_SYNCNT, &(int){SYN_REPEATS}, sizeof(int));
    if (connect(fd, &address.any, sizeof address) < 0 && errno != EINPROGRESS)
        return -errno;
    return take_fd(&fd);
}

static int check_connected(const Port *port) {
    Address own = {0};
    int failure = 0;

    if (getsockopt(port->stream.fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure}) < 0)
        return -errno;
    if (failure != 0)
        return -failure;
    if (getsockname(port->stream.fd, &own.any, &(socklen_t){sizeof own}) < 0)
        return -errno;

    /* If the kernel chooses the closed port itself as the source, the socket connects to itself. */
    in_port_t source = own.any.sa_family == AF_INET ? own.ipv4.sin_port : own.ipv6.sin6_port;
    return ntohs(source) == port->number ? -ECONNREFUSED : 0;
}

static void refuse(Port *port, Link *link, int code) {
    ON_EXIT(fields_done) Fields fields = {0};

    fields_add_number(&fields, "errno", (uint64_t)-code);
    port_stream_close(&port->stream, link, &fields);
}

/* `failure` is why the last address did not work. Only a refusal shows that nothing listens there. */
static void try_next_address(Port *port, Link *link, int failure) {
    port_stream_close_socket(&port->stream);
    while (failure == -ECONNREFUSED && port->phase != PHASE_TRYING_IPV6) {
        port->phase = port->phase == PHASE_NEW ? PHASE_TRYING_IPV4 : PHASE_TRYING_IPV6;
        int fd = begin_connecting(port->phase == PHASE_TRYING_IPV4 ? AF_INET : AF_INET6, port->number);
        if (fd >= 0) {
            port->stream.fd = fd;
            return;
        }
        /* A guest may have no IPv6. The refusal on IPv4 then stands. */
        if (port->phase == PHASE_TRYING_IPV4)
            failure = fd;
    }
    refuse(port, link, failure);
}

static void finish_connecting(Port *port, Link *link) {
    int r = check_connected(port);

    /* A server that accepted the connection and reset it at once does listen. */
    if (r == -ECONNRESET || r == -EPIPE)
        port->stream.broken = r == -ECONNRESET;
    else if (r < 0) {
        try_next_address(port, link, r);
        return;
    }
    port->phase = PHASE_CONNECTED;
    link_send(link, FRAME_OPEN, port->stream.channel, PORT_STREAM, NULL, 0);
}

static void relay(Port *port, Link *link, short revents) {
    PortStream *stream = &port->stream;

    port_stream_write(stream, link);
    if (port_stream_is_drained(stream))
        port_stream_end_writing(stream);

    if ((revents & ~POLLOUT) && !stream->read_ended) {
        /* The link's backlog ends this loop after a few reads. */
        while (port_stream_read(stream, link))
            next_turn = (size_t)(port - ports) + 1;
        if (stream->read_ended)
            port_stream_pass_end_on(stream, link);
    }
    if (port_stream_is_over(stream, revents & POLLHUP))
        port_stream_close(stream, link, NULL);
}

static void advance(Port *port, Link *link, short revents) {
    if (port->phase == PHASE_CONNECTED)
        relay(port, link, revents);
    else if (port->stream.peer_closed)
        port_stream_close(&port->stream, link, NULL);
    else if (port->phase == PHASE_NEW)
        try_next_address(port, link, -ECONNREFUSED);
    else if (revents)
        finish_connecting(port, link);

    if (port->stream.closed && port->stream.peer_closed)
        *port = (Port){0};
}

void ports_settle(Link *link) {
    for (Port *port = ports; port < ports + PORT_CONNECTIONS_MAX; port++) {
        if (!port->has_news)
            continue;
        port->has_news = false;
        advance(port, link, 0);
    }
}

size_t ports_prepare_poll(const Link *link, struct pollfd *fds) {
    size_t count = 0;

    for (size_t i = 0; i < PORT_CONNECTIONS_MAX; i++) {
        Port *port = &ports[(next_turn + i) % PORT_CONNECTIONS_MAX];
        if (port->stream.channel == 0 || port->stream.closed)
            continue;

        int events = port->phase == PHASE_CONNECTED ? port_stream_events(&port->stream, link) : POLLOUT;
        if (events < 0)
            continue;
        fds[count] = (struct pollfd){.fd = port->stream.fd, .events = (short)events};
        polled[count] = port;
        count++;
    }
    return count;
}

void ports_dispatch(Link *link, const struct pollfd *fds, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (fds[i].revents)
            advance(polled[i], link, fds[i].revents);
}
