/* Relays the guest's connections to addresses that an allowed name has resolved to. On a port that carries
 * HTTP or TLS, the server is not connected until the guest has named an allowed site, so it sees nothing of a
 * refused connection. */
#include "tcp-relay.h"

#include <netinet/tcp.h>
#include <sys/queue.h>
#include <sys/socket.h>

#include "inspect.h"
#include "proxy-report.h"
#include "proxy.h"
#include "resolved-names.h"

#include <linux/netfilter_ipv4.h>

/* Each relay has two descriptors, and the unit allows 4096. */
#define RELAYS_MAX 2000
#define READ_SIZE (16 * KIB)
/* A guest that stays silent for this long may be waiting for a server that speaks first. */
#define GREETING_DELAY (100 * MSEC)

typedef struct Side {
    int fd;
    sd_event_source *source;
    Buffer out; /* The bytes that are still to be written to this side. */
    bool ended; /* This side has sent its last byte. */
    bool shut;  /* This side has been told that the other has ended. */
} Side;

typedef struct Relay {
    sd_event *loop;
    const Policy *policy;
    uint32_t address;
    uint16_t port;
    Side guest, server;
    sd_event_source *timer;
    Inspector inspector;
    Buffer unchecked;          /* The guest's bytes that the inspector has not yet passed. */
    char site[HOST_NAME_SIZE]; /* The name that the guest last asked for, if any. */
    bool has_several_sites;    /* HTTP requests have named more than one. */
    LIST_ENTRY(Relay) siblings;
} Relay;

static LIST_HEAD(, Relay) relays;
static unsigned relay_count;

static int on_io(sd_event_source *source, int fd, uint32_t events, void *userdata);

static void set_reset_on_close(const Side *side, bool reset) {
    struct linger linger = {.l_onoff = reset, .l_linger = 0};

    (void)setsockopt(side->fd, SOL_SOCKET, SO_LINGER, &linger, sizeof linger);
}

static void side_done(Side *side, bool reset) {
    sd_event_source_disable_unref(side->source);
    set_reset_on_close(side, reset);
    fd_close(&side->fd);
    buffer_done(&side->out);
}

/* A refusal or a failure resets both connections, so that it never looks like the end of a complete answer.
 */
static void relay_free(Relay *relay, bool reset) {
    side_done(&relay->guest, reset);
    side_done(&relay->server, reset);
    sd_event_source_disable_unref(relay->timer);
    buffer_done(&relay->unchecked);
    LIST_REMOVE(relay, siblings);
    free(relay);
    relay_count--;
}

static bool admits(const char *name, void *userdata) {
    Relay *relay = userdata;

    if (!name)
        return true;
    if (policy_denies_name(relay->policy, name, relay->port)) {
        proxy_report_refusal(REFUSAL_DENIED, name, relay->address, relay->port);
        return false;
    }
    if (!destinations_find_name(&relay->policy->allowed, name, relay->port)) {
        proxy_report_refusal(REFUSAL_UNLISTED, name, relay->address, relay->port);
        return false;
    }
    if (!resolved_names_include(name, relay->address)) {
        proxy_report_refusal(REFUSAL_WRONG_ADDRESS, name, relay->address, relay->port);
        return false;
    }
    if (relay->site[0] && !str_equal(relay->site, name))
        relay->has_several_sites = true;
    snprintf(relay->site, sizeof relay->site, "%s", name);
    return true;
}

static int side_watch(Relay *relay, Side *side) {
    (void)setsockopt(side->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    /* If the sandbox ends or this process is killed, the kernel closes the socket. The peer must not take
     * that for the end of what it was being sent. */
    set_reset_on_close(side, true);
    return sd_event_add_io(relay->loop, &side->source, side->fd, EPOLLIN, on_io, relay);
}

/* Does nothing if the server has been connected already. */
static int connect_server(Relay *relay) {
    struct sockaddr_in to = socket_address(relay->address, relay->port);

    if (relay->server.fd >= 0)
        return 0;
    relay->server.fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (relay->server.fd < 0)
        return -errno;
    int r = posix_result(connect(relay->server.fd, (struct sockaddr *)&to, sizeof to));
    if (r < 0 && r != -EINPROGRESS)
        return r;
    return side_watch(relay, &relay->server);
}

/* Queues for the server as many of the guest's bytes as the inspector passes. */
static int inspect(Relay *relay) {
    int r = inspect_guest(&relay->inspector, &relay->unchecked, &relay->server.out);
    if (r == -EPROTO)
        proxy_report_refusal(REFUSAL_PROTOCOL, NULL, relay->address, relay->port);
    /* Bytes after the last request are dropped, but the guest still gets the answer to that request. */
    if (r == -ESHUTDOWN)
        buffer_done(&relay->unchecked);
    else if (r < 0)
        return r;

    if (buffer_size(&relay->server.out) == 0)
        return 0;
    return connect_server(relay);
}

static int receive(Relay *relay, Side *side) {
    static uint8_t bytes[READ_SIZE];
    Buffer *queue = &relay->unchecked;

    ssize_t size = read(side->fd, bytes, sizeof bytes);
    if (size < 0)
        return errno == EAGAIN ? 0 : -errno;
    if (size == 0) {
        side->ended = true;
        /* Bytes that are too few to tell the protocol by would be lost, and neither side would know. */
        if (relay->inspector.phase != PHASE_START || buffer_size(&relay->unchecked) == 0)
            return 0;
        proxy_report_refusal(REFUSAL_PROTOCOL, NULL, relay->address, relay->port);
        return -EPROTO;
    }
    if (side == &relay->server) {
        inspect_server(&relay->inspector, bytes, (size_t)size);
        queue = &relay->guest.out;
    }
    int r = buffer_append(queue, bytes, (size_t)size);
    if (r < 0)
        return r;
    /* The server's bytes can release the guest's too, as when it accepts an upgrade. */
    return inspect(relay);
}

/* Writes what is queued for a side. If nothing more is to come, it then passes on the end of file. */
static int deliver(Side *side, bool is_last) {
    if (side->fd >= 0 && buffer_size(&side->out) > 0) {
        ssize_t written = buffer_write(&side->out, side->fd);
        if (written < 0)
            return (int)written;
    }
    if (buffer_size(&side->out) > 0)
        return 0;

    buffer_done(&side->out);
    if (!is_last || side->shut)
        return 0;
    (void)shutdown(side->fd, SHUT_WR);
    /* The kernel now has the whole stream, and should deliver it even after the socket is closed. */
    set_reset_on_close(side, false);
    side->shut = true;
    return 0;
}

/* What the guest has sent behind a request for an upgrade is held back until the server has answered. */
static bool has_passed_all_of_guest(const Relay *relay) {
    bool awaits_answer = relay->inspector.phase == PHASE_UPGRADING && !relay->server.ended;

    if (awaits_answer && buffer_size(&relay->unchecked) > 0)
        return false;
    return relay->guest.ended;
}

/* A side is not read while the other has bytes queued, which bounds the memory of a relay. */
static bool may_read(const Side *side, const Side *other) {
    return !side->ended && buffer_size(&other->out) == 0;
}

static void side_update(Side *side, const Side *other) {
    uint32_t events = 0;

    if (!side->source)
        return;
    if (may_read(side, other))
        events |= EPOLLIN;
    if (buffer_size(&side->out) > 0)
        events |= EPOLLOUT;
    (void)sd_event_source_set_io_events(side->source, events);
    /* An idle socket is taken out of the loop, because its hang-up would wake the loop for ever. */
    (void)sd_event_source_set_enabled(side->source, events ? SD_EVENT_ON : SD_EVENT_OFF);
}

static int move_bytes(Relay *relay, int fd, uint32_t events) {
    bool from_guest = fd == relay->guest.fd;
    Side *side = from_guest ? &relay->guest : &relay->server;
    const Side *other = from_guest ? &relay->server : &relay->guest;
    bool readable = events & ~(uint32_t)EPOLLOUT;
    int r;

    if (readable && may_read(side, other)) {
        r = receive(relay, side);
        if (r < 0)
            return r;
    }
    r = deliver(&relay->server, has_passed_all_of_guest(relay));
    if (r < 0)
        return r;
    return deliver(&relay->guest, relay->server.ended);
}

/* Both sides have ended, or the guest has ended before the server was connected. */
static bool is_finished(const Relay *relay) {
    if (!relay->server.shut)
        return false;
    return relay->guest.shut || relay->server.fd < 0;
}

static int on_io(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    Relay *relay = userdata;

    int r = move_bytes(relay, fd, events);
    if (r < 0 || is_finished(relay)) {
        relay_free(relay, r < 0);
        return 0;
    }
    if (buffer_size(&relay->unchecked) == 0)
        buffer_done(&relay->unchecked);
    side_update(&relay->guest, &relay->server);
    side_update(&relay->server, &relay->guest);
    return 0;
}

static int on_silence(sd_event_source *source, uint64_t time, void *userdata) {
    Relay *relay = userdata;

    if (buffer_size(&relay->unchecked) > 0)
        return 0;
    if (connect_server(relay) < 0)
        relay_free(relay, true);
    return 0;
}

/* Such a connection names no site, so it is refused if it could be meant for a denied one. */
static bool may_carry_any_protocol(const Relay *relay, const Destination *entry) {
    if (relay->port == 80 || relay->port == 443 || !destination_has_port(entry))
        return false;
    return !resolved_names_include_denied(relay->policy, relay->address, relay->port);
}

static RefusalKind why_no_entry(const Relay *relay) {
    bool is_denied = resolved_names_include_denied(relay->policy, relay->address, relay->port);

    return is_denied ? REFUSAL_DENIED : REFUSAL_UNLISTED;
}

static int relay_begin(Relay *relay) {
    struct sockaddr_in wanted = {0};
    socklen_t size = sizeof wanted;

    /* The job's filter has redirected this connection, and remembers where the guest meant it to go. */
    if (getsockopt(relay->guest.fd, SOL_IP, SO_ORIGINAL_DST, &wanted, &size) < 0)
        return -errno;
    relay->address = ntohl(wanted.sin_addr.s_addr);
    relay->port = ntohs(wanted.sin_port);

    const Destination *entry = resolved_names_find_entry(relay->policy, relay->address, relay->port);
    if (!entry || relay_count > RELAYS_MAX) {
        proxy_report_refusal(entry ? REFUSAL_CONNECTIONS : why_no_entry(relay), NULL, relay->address,
                             relay->port);
        return -EACCES;
    }
    bool any_protocol = may_carry_any_protocol(relay, entry);
    relay->inspector = (Inspector){.admits = admits, .userdata = relay, .any_protocol = any_protocol};

    int r = side_watch(relay, &relay->guest);
    if (r < 0)
        return r;
    if (!any_protocol)
        return 0;
    return sd_event_add_time_relative(relay->loop, &relay->timer, CLOCK_MONOTONIC, GREETING_DELAY, MSEC,
                                      on_silence, relay);
}

static int on_connection(sd_event_source *source, int listener, uint32_t events, void *policy) {
    auto_close int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return 0;
    Relay *relay = malloc(sizeof *relay);
    if (!relay)
        return 0;

    *relay = (Relay){
        .loop = sd_event_source_get_event(source),
        .policy = policy,
        .guest.fd = take_fd(&fd),
        .server.fd = -1,
    };
    LIST_INSERT_HEAD(&relays, relay, siblings);
    relay_count++;
    if (relay_begin(relay) < 0)
        relay_free(relay, true);
    return 0;
}

static bool is_still_allowed(const Relay *relay) {
    if (relay->has_several_sites || policy_denies_address(relay->policy, relay->address, relay->port))
        return false;
    if (relay->site[0])
        return policy_find_name(relay->policy, relay->site, relay->port) != NULL;

    const Destination *entry = resolved_names_find_entry(relay->policy, relay->address, relay->port);
    if (!entry)
        return false;
    return !relay->inspector.any_protocol || may_carry_any_protocol(relay, entry);
}

void tcp_relay_end_forbidden(void) {
    Relay *next;

    for (Relay *relay = LIST_FIRST(&relays); relay; relay = next) {
        next = LIST_NEXT(relay, siblings);
        if (!is_still_allowed(relay))
            relay_free(relay, true);
    }
}

int tcp_relay_start(sd_event *loop, const Policy *policy, int listener) {
    return sd_event_add_io(loop, NULL, listener, EPOLLIN, on_connection, (void *)policy);
}
