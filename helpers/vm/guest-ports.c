/* Relays connections to the guest's ports. The supervisor copies their bytes and never parses them.
 *
 * A client gets one end of a socket pair. Its control connection moves into this file's table, so ports use
 * up neither the control server's clients nor the channels that commands need.
 *
 * A client can send a lingering socket over either connection. So they are read and closed between
 * process_guard_begin() and process_guard_end(), as in control-server.c. */
#include "guest-ports.h"

#include <sys/socket.h>

#include "agent-features.h"
#include "agent-link.h"
#include "control-requests.h"
#include "expiry.h"
#include "lifecycle.h"
#include "message.h"
#include "packet.h"
#include "port-mapping.h"
#include "port-stream.h"
#include "process.h"
#include "sandbox-spec.h"

/* A stalled connection costs one window of memory, here or in the guest. Only the first places in the table
 * have a full one, so that all of them together stay below 16M. */
#define FULL_WINDOWS_MAX 32
#define SMALL_WINDOW ((uint32_t)(32 * KIB))
/* While the table is full, a request waits if a connection began to close this recently. */
#define CLOSING_TIME SECOND
/* It does not wait once there are this many clients, which leaves the others' places to commands. */
#define WAITING_CLIENTS_MAX 256

typedef struct Port {
    PortStream stream;
    uint16_t number;
    bool connected;
    Link control;
    sd_event_source *source; /* It watches `control` until the guest has connected, and then the stream. */
} Port;

static struct {
    Port ports[PORT_CONNECTIONS_MAX];
    unsigned count;
    size_t next_turn; /* Watching starts here, so that connections take turns while the link is the limit. */
    usec_t last_close;
} table;

static bool is_opening(const Port *port) {
    return port->stream.channel != 0 && !port->connected && !port->stream.closed;
}

bool guest_ports_are_opening(void) {
    for (size_t i = 0; i < PORT_CONNECTIONS_MAX; i++)
        if (is_opening(&table.ports[i]))
            return true;
    return false;
}

unsigned guest_ports_count(void) {
    return table.count;
}

static void stop_watching(Port *port) {
    port->source = sd_event_source_disable_unref(port->source);
}

static void free_if_closed(Port *port) {
    if (!port->stream.closed || !port->stream.peer_closed)
        return;
    *port = (Port){0};
    table.count--;
}

static void close_port(Port *port) {
    stop_watching(port);
    port_stream_close(&port->stream, agent_link_for_tunnels(), NULL);
    link_done(&port->control);
    table.last_close = now(CLOCK_MONOTONIC);
}

/* The client learns that the stream is whole before it can read the stream's end. */
static void write_to_client(Port *port) {
    port_stream_write(&port->stream, agent_link_for_tunnels());
    if (!port_stream_is_drained(&port->stream))
        return;
    link_send(&port->control, FRAME_EOF, 0, 0, NULL, 0);
    (void)link_flush(&port->control);
    port_stream_end_writing(&port->stream);
}

/* A client that wants a reset sends KILL before it closes the stream. */
static bool client_wants_reset(Port *port) {
    return link_fill(&port->control) > 0;
}

/* Returns whether the connection was reset. */
static bool read_from_client(Port *port) {
    PortStream *stream = &port->stream;

    if (port_stream_read(stream, agent_link_for_tunnels())) {
        expiry_note_activity();
        table.next_turn = (size_t)(port - table.ports) + 1;
    }
    if (!stream->read_ended)
        return false;
    if (stream->broken || client_wants_reset(port))
        return true;
    port_stream_pass_end_on(stream, agent_link_for_tunnels());
    return false;
}

static void relay(Port *port, uint32_t events) {
    bool was_reset = false;

    write_to_client(port);
    if ((events & ~(uint32_t)EPOLLOUT) && !port->stream.read_ended)
        was_reset = read_from_client(port);
    if (was_reset || port_stream_is_over(&port->stream, events & EPOLLHUP))
        close_port(port);
}

static int on_client_event(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    Port *port = userdata;

    process_guard_begin();
    /* A client has nothing to say while the guest connects, so it has given up. */
    if (port->connected)
        relay(port, events);
    else
        close_port(port);
    process_guard_end();
    free_if_closed(port);
    return 0;
}

/* Opening */

bool guest_ports_request_is_published(const json_t *request) {
    PortMappings published;

    if (!str_equal(json_get_text(request, "request", ""), "port"))
        return false;
    if (parse_published_ports(setting_text(KEY_PUBLISH), &published, &(Error){0}) < 0)
        return false;
    for (size_t i = 0; i < published.count; i++)
        if (published.of[i].guest_port == json_get_number(request, "port", 0))
            return true;
    return false;
}

static Port *find_unused(void) {
    for (size_t i = 0; i < PORT_CONNECTIONS_MAX; i++)
        if (table.ports[i].stream.channel == 0)
            return &table.ports[i];
    return NULL;
}

static int wait_or_refuse(Error *error) {
    bool one_is_closing = now(CLOCK_MONOTONIC) < table.last_close + CLOSING_TIME;

    if (one_is_closing && control_client_count() < WAITING_CLIENTS_MAX)
        return REQUEST_NOT_YET;
    error_set(error, EBUSY,
              "the sandbox has its limit of %d connections to its ports; close one, and try again",
              PORT_CONNECTIONS_MAX);
    return error_reason(error, EBUSY, "no_resources");
}

static void send_open(const Port *port) {
    ON_EXIT(fields_done) Fields fields = {0};

    fields_add_number(&fields, "port", port->number);
    fields_add_number(&fields, "window", port->stream.window);
    Frame frame = fields_as_frame(&fields);
    agent_send(FRAME_OPEN, port->stream.channel, PORT_STREAM, frame.payload, frame.size);
}

int guest_ports_open(Client *client, const json_t *request, Error *error) {
    uint64_t number = json_get_number(request, "port", 0);

    if (number < 1 || number > UINT16_MAX)
        return request_refuse(error, "bad_request", "a port is a number from 1 to 65535");
    int r = agent_require_feature(LINK_FEATURE_PORTS, error);
    if (r < 0)
        return r;
    Port *port = find_unused();
    if (!port)
        return wait_or_refuse(error);

    uint32_t index = (uint32_t)(port - table.ports);
    port->stream = (PortStream){
        .channel = TUNNEL_BIT | index,
        .window = index < FULL_WINDOWS_MAX ? LINK_WINDOW : SMALL_WINDOW,
        .fd = -1,
    };
    port->number = (uint16_t)number;
    port->control = control_take_link(client);
    table.count++;
    send_open(port);

    /* Without this watch, the connection is still served. Only a client that gives up is noticed later. */
    (void)sd_event_add_io(SD_EVENT_DEFAULT, &port->source, port->control.fd, EPOLLIN, on_client_event, port);
    return 0;
}

static void refuse_client(Port *port, const Error *error) {
    link_send_message(&port->control, message_from_error(error));
    (void)link_flush(&port->control);
    close_port(port);
}

static void on_refused(Port *port, const Frame *close) {
    int guest_errno = frame_errno(close);
    Error error = {.reason = "port_closed"};

    if (guest_errno == ECONNREFUSED)
        error_set(&error, ECONNREFUSED,
                  "nothing in the sandbox listens on port %u, at either 127.0.0.1 or ::1", port->number);
    else
        error_system(&error, guest_errno ?: EIO, "cannot connect to port %u in the sandbox", port->number);
    refuse_client(port, &error);
}

static int give_stream_to_client(Port *port) {
    Buffer *reply = &port->control.out;
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    auto_close int theirs = ends[1];
    port->stream.fd = ends[0];
    /* What waits in the socket counts against the unit's memory too. The kernel doubles this number. */
    (void)setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &(int){(int)port->stream.window / 2}, sizeof(int));
    int r = sd_event_add_io(SD_EVENT_DEFAULT, &port->source, ends[0], EPOLLIN, on_client_event, port);
    if (r < 0)
        return r;

    link_send_message(&port->control, json_object());
    r = packet_send(port->control.fd, &(struct iovec){buffer_data(reply), buffer_size(reply)}, 1, theirs);
    buffer_done(reply);
    return r;
}

static int on_connected(Port *port) {
    Error error = {0};

    if (port->stream.channel == 0 || port->connected || port->stream.peer_closed)
        return -EPROTO;
    port->connected = true;
    if (port->stream.closed)
        return 0;

    stop_watching(port);
    int r = give_stream_to_client(port);
    if (r < 0) {
        error_system(&error, r, "cannot set up the connection to port %u", port->number);
        refuse_client(port, &error);
    }
    return 0;
}

static int handle_frame(Port *port, const Frame *frame) {
    if (frame->type == FRAME_OPEN)
        return on_connected(port);
    if (!port->connected && frame->type != FRAME_CLOSE)
        return -EPROTO;
    int r = port_stream_on_frame(&port->stream, frame);
    if (r < 0 || port->stream.closed)
        return r;

    if (frame->type == FRAME_DATA)
        expiry_note_activity();
    if (port->connected)
        relay(port, 0);
    else
        on_refused(port, frame);
    return 0;
}

int guest_ports_on_frame(const Frame *frame) {
    uint32_t index = frame->channel & ~TUNNEL_BIT;

    if (lifecycle_state() == STATE_ENDED)
        return 0;
    if (index >= PORT_CONNECTIONS_MAX)
        return -EPROTO;

    process_guard_begin();
    int r = handle_frame(&table.ports[index], frame);
    process_guard_end();
    free_if_closed(&table.ports[index]);
    return r;
}

void guest_ports_settle(void) {
    if (table.count == 0)
        return;

    for (size_t i = 0; i < PORT_CONNECTIONS_MAX; i++) {
        const Port *port = &table.ports[(table.next_turn + i) % PORT_CONNECTIONS_MAX];
        if (!port->connected || !port->source)
            continue;

        /* The numbers of poll's events are also epoll's. */
        int events = port_stream_events(&port->stream, agent_link_for_tunnels());
        if (events >= 0)
            (void)sd_event_source_set_io_events(port->source, (uint32_t)events);
        (void)sd_event_source_set_enabled(port->source, events >= 0 ? SD_EVENT_ON : SD_EVENT_OFF);
    }
}

void guest_ports_close(void) {
    const Error ended = {.reason = "ended", .message = "the sandbox has ended"};

    process_guard_begin();
    for (Port *port = table.ports; port < table.ports + PORT_CONNECTIONS_MAX; port++) {
        if (port->stream.channel == 0)
            continue;
        if (is_opening(port)) {
            link_send_message(&port->control, message_from_error(&ended));
            (void)link_flush(&port->control);
        }
        stop_watching(port);
        port_stream_close_socket(&port->stream);
        link_done(&port->control);
    }
    process_guard_end();
    memset(&table, 0, sizeof table);
}
