/* Accepts clients on the control socket, and passes their frames to the file that handles them.
 *
 * A client can send along a lingering socket, which makes a read or a close of its connection block. Those
 * calls are therefore made between process_guard_begin() and process_guard_end(). */
#include "control-server.h"

#include <sys/socket.h>

#include "channel-streams.h"
#include "control-requests.h"
#include "lifecycle.h"
#include "message.h"
#include "owning-client.h"
#include "pool-wait.h"
#include "process.h"
#include "salvage-relay.h"
#include "sandbox-spec.h"
#include "save-disks.h"
#include "sleep.h"
#include "unix-socket.h"
#include "workspace-upload.h"

#define CLIENTS_MAX 512
/* A guest can fill every window one byte at a time, and each byte then costs a frame of up to 16. A longer
 * queue means that the client returns credit for output that it has not read. */
#define QUEUE_MAX (STREAM_COUNT * (size_t)LINK_WINDOW * 16)
#define KEEP_ALIVE_INTERVAL (5 * SECOND)

typedef struct ControlServer {
    LIST_HEAD(, Client) clients;
    unsigned client_count;
    uint64_t last_request_number;
    usec_t next_keep_alive;
} ControlServer;

static ControlServer server;

Client *control_first_client(void) {
    return LIST_FIRST(&server.clients);
}

unsigned control_client_count(void) {
    return server.client_count;
}

void control_set_task(Client *client, ClientTask task, Channel *channel) {
    client->task = task;
    client->channel = channel;
}

void control_set_wants_results(Client *client, bool wants_results) {
    client->wants_results = wants_results;
}

void control_set_paces(Client *client, bool paces) {
    client->paces = paces;
}

void control_note_stay(Client *client, usec_t current) {
    client->stays_since = current;
}

void control_drop_client(Client *client) {
    client->gone = true;
}

void control_reply(Client *client, json_t *message) {
    link_send_message(&client->link, message);
    control_set_task(client, CLIENT_IDLE, NULL);
}

void control_reply_error(Client *client, const Error *error) {
    control_reply(client, message_from_error(error));
}

void control_ping(Client *client) {
    if (!link_pending(&client->link))
        link_send(&client->link, FRAME_PING, 0, 0, NULL, 0);
}

void control_send_output(Client *client, Stream stream, const void *data, size_t size) {
    client->in_flight[stream] += (uint32_t)size;
    link_send(&client->link, FRAME_DATA, 0, stream, data, size);
}

int control_accept_credit(Client *client, const Frame *frame) {
    if (frame->stream == STREAM_IN)
        return -EPROTO;
    return window_credit(&client->in_flight[frame->stream], frame);
}

int control_accept_input(Client *client, const Frame *frame) {
    if (frame->stream != STREAM_IN)
        return -EPROTO;
    return window_data(&client->in_flight[STREAM_IN], frame);
}

void control_credit_input(Client *client, uint32_t bytes) {
    client->in_flight[STREAM_IN] -= bytes;
    link_send_credit(&client->link, 0, STREAM_IN, bytes);
}

Link control_take_link(Client *client) {
    Link link = client->link;

    client->source = sd_event_source_disable_unref(client->source);
    client->link = (Link){.fd = -1};
    client->gone = true;
    return link;
}

static void serve_request(Client *client, json_t *request) {
    Error error = {0};

    int r = request_dispatch(client, request, &error);
    if (r < 0) {
        /* A save can be refused after its preparation has begun, which keeps other saves waiting. */
        save_disks_forget_client(client);
        control_reply_error(client, &error);
    } else if (r == REQUEST_NOT_YET) {
        client->task = CLIENT_DEFERRED;
        client->deferred_request = json_incref(request);
    }
}

static int on_request(Client *client, const Frame *frame) {
    auto_json json_t *request = NULL;

    if (client->task != CLIENT_IDLE)
        return -EPROTO;
    int r = json_parse_object(frame->payload, frame->size, &request);
    if (r < 0)
        return r;
    memset(client->in_flight, 0, sizeof client->in_flight);
    server.last_request_number++;
    client->request_number = server.last_request_number;
    serve_request(client, request);
    return 0;
}

static int handle_frame(Client *client, const Frame *frame) {
    if (frame->type == FRAME_MESSAGE)
        return on_request(client, frame);
    if (client->task == CLIENT_SENDING_WORKSPACE)
        return workspace_upload_on_frame(client, frame);
    if (client->task == CLIENT_SALVAGING)
        return salvage_on_client_frame(client, frame);
    return streams_on_client_frame(client, frame);
}

static int receive(Client *client) {
    process_guard_begin();
    int r = link_fill(&client->link);
    process_guard_end();
    if (r < 0)
        return r;

    for (;;) {
        Frame frame;

        r = link_next(&client->link, &frame);
        if (r <= 0)
            return r;
        r = handle_frame(client, &frame);
        if (r < 0)
            return r;
    }
}

static int on_client_event(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    Client *client = userdata;

    /* Writing is left to control_settle(). */
    if (events == EPOLLOUT)
        return 0;
    int r = receive(client);
    if (r < 0)
        client->gone = true;
    return 0;
}

int control_add_client(int fd, Client **ret) {
    auto_close int connection = fd;

    auto_free Client *client = calloc(1, sizeof *client);
    if (!client)
        return -ENOMEM;
    int r = sd_event_add_io(SD_EVENT_DEFAULT, &client->source, connection, EPOLLIN, on_client_event, client);
    if (r < 0)
        return r;
    link_init(&client->link, take_fd(&connection), LINK_PAYLOAD_MAX);
    LIST_INSERT_HEAD(&server.clients, client, entry);
    server.client_count++;
    *ret = TAKE(client);
    return 0;
}

/* This repeats what the socket's owner and mode enforce, so as not to depend on the file system. */
static bool may_connect(int fd) {
    uid_t peer;

    if (server.client_count >= CLIENTS_MAX)
        return false;
    if (socket_peer_uid(fd, &peer) < 0)
        return false;
    return peer == 0 || peer == slot_present_owner(&sandbox_spec()->slot);
}

/* Relays get half of the places at most, so that visitors of a published port cannot lock the owner out. */
static bool may_connect_as_relay(int fd) {
    gid_t relays = sandbox_spec()->relay_gid;
    struct ucred peer;

    if (relays == 0 || server.client_count >= CLIENTS_MAX / 2)
        return false;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0)
        return false;
    return peer.gid == relays;
}

static int on_connection(sd_event_source *source, int listener, uint32_t events, void *userdata) {
    Client *client;

    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    pool_wait_check();
    if (fd < 0)
        return 0;

    if (may_connect(fd)) {
        (void)control_add_client(fd, &client);
        return 0;
    }
    if (may_connect_as_relay(fd)) {
        if (control_add_client(fd, &client) >= 0)
            client->is_relay = true;
        return 0;
    }
    process_guard_begin();
    close(fd);
    process_guard_end();
    return 0;
}

int control_watch(int listener) {
    return sd_event_add_io(SD_EVENT_DEFAULT, NULL, listener, EPOLLIN, on_connection, NULL);
}

/* Returns the client whose deferred request came next after the one with that number. */
static Client *next_deferred(uint64_t after) {
    Client *next = NULL;

    CLIENT_EACH (client) {
        if (client->task != CLIENT_DEFERRED || client->gone || client->request_number <= after)
            continue;
        if (!next || client->request_number < next->request_number)
            next = client;
    }
    return next;
}

static void retry_deferred_requests(void) {
    uint64_t last_tried = 0;
    Client *client;

    while ((client = next_deferred(last_tried))) {
        auto_json json_t *request = TAKE(client->deferred_request);

        last_tried = client->request_number;
        client->task = CLIENT_IDLE;
        serve_request(client, request);
    }
}

/* A client that hears nothing for long takes the supervisor for stuck. Returns the next deadline. */
static usec_t keep_waiting_clients_alive(usec_t current) {
    bool is_due = current >= server.next_keep_alive;
    bool any_waits = false;

    CLIENT_EACH (client) {
        if (client->task != CLIENT_DEFERRED && client->task != CLIENT_SAVING)
            continue;
        any_waits = true;
        if (is_due)
            control_ping(client);
    }
    if (is_due)
        server.next_keep_alive = current + KEEP_ALIVE_INTERVAL;
    return any_waits ? server.next_keep_alive : FOREVER;
}

usec_t control_settle_requests(usec_t current) {
    retry_deferred_requests();
    return keep_waiting_clients_alive(current);
}

static void remove_client(Client *client) {
    /* Every file that keeps a pointer to a client must drop it here. */
    streams_forget_client(client);
    salvage_forget_client(client);
    owning_client_release(client);
    save_forget_client(client);
    save_disks_forget_client(client);
    sleep_forget_client(client);

    LIST_REMOVE(client, entry);
    server.client_count--;
    json_decref(client->deferred_request);
    sd_event_source_disable_unref(client->source);
    process_guard_begin();
    link_done(&client->link);
    process_guard_end();
    free(client);
}

static int flush_and_watch(Client *client) {
    if (client->gone)
        return -ECONNRESET;
    int r = link_flush(&client->link);
    if (r < 0)
        return r;
    if (buffer_size(&client->link.out) > QUEUE_MAX)
        return -ENOBUFS;
    uint32_t events = link_pending(&client->link) ? EPOLLIN | EPOLLOUT : EPOLLIN;
    (void)sd_event_source_set_io_events(client->source, events);
    return 0;
}

void control_settle(void) {
    Client *next;

    for (Client *client = control_first_client(); client; client = next) {
        next = LIST_NEXT(client, entry);
        int r = flush_and_watch(client);
        if (r < 0)
            remove_client(client);
    }
}

void control_done(void) {
    CLIENT_EACH (client)
        client->gone = true;
    control_settle();
    server = (ControlServer){0};
}
