/* The event loop of the network service. It has host-side.c settle the host's side whenever a job asks for
 * that, and whenever the host's devices or rules change. Only root can connect to its socket. */
#include "net-service.h"

#include <sys/socket.h>

#include <systemd/sd-daemon.h>
#include <systemd/sd-event.h>

#include "confine.h"
#include "drop-trace.h"
#include "file.h"
#include "host-side.h"
#include "message.h"
#include "net-request.h"
#include "text.h"

#include <linux/netfilter/nfnetlink.h>
#include <linux/rtnetlink.h>

/* Changes come in bursts, so the service waits this long before it reacts to one. */
#define SETTLE_DELAY (50 * MSEC)
#define RETRY_DELAY (5 * SECOND)
#define IDLE_TIME (5 * MINUTE)
#define READS_MAX 256

#define GROUP_BIT(group) (1U << ((group)-1))

typedef struct Service {
    sd_event *loop;
    Netlink device_events, rule_events, traces;
    HostSide host;

    unsigned connections;
    unsigned holds; /* How many of the connections have asked for NET_REQUEST_HOLD. */
    usec_t due;     /* When to settle next, or FOREVER. */
    usec_t idle_since;
} Service;

static int settle(Service *service, Error *error) {
    usec_t began = now(CLOCK_MONOTONIC);

    int r = host_side_settle(&service->host, service->holds > 0, error);
    service->due = r < 0 ? began + RETRY_DELAY : FOREVER;
    return r;
}

static void settle_soon(Service *service) {
    service->due = MIN(service->due, now(CLOCK_MONOTONIC) + SETTLE_DELAY);
}

/* Takes ownership of the descriptor. */
static int watch_connection(Service *service, int fd, sd_event_io_handler_t handler) {
    sd_event_source *source;

    int r = sd_event_add_io(service->loop, &source, fd, EPOLLIN, handler, service);
    if (r < 0) {
        close(fd);
        return r;
    }
    service->connections++;
    return sd_event_source_set_io_fd_own(source, true);
}

static void drop_connection(Service *service, sd_event_source *source) {
    sd_event_source_disable_unref(source);
    service->connections--;
    service->idle_since = now(CLOCK_MONOTONIC);
}

static int on_hold_ended(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    Service *service = userdata;

    drop_connection(service, source);
    service->holds--;
    if (!host_side_has_links(&service->host))
        settle_soon(service);
    return 0;
}

static void begin_hold(Service *service, int connection) {
    int copy = fcntl(connection, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return;
    if (watch_connection(service, copy, on_hold_ended) < 0)
        return;
    service->holds++;
    if (!host_side_is_active(&service->host))
        service->due = 0;
}

static void settle_and_reply(Service *service, int connection) {
    Error error = {0};

    int r = settle(service, &error);
    json_t *reply = r < 0 ? message_from_error(&error) : json_object();
    (void)datagram_send(connection, reply, -1);
}

static int on_request(sd_event_source *source, int fd, uint32_t events, void *service) {
    auto_json json_t *request = NULL;

    (void)datagram_receive(fd, &request, NULL);
    const char *verb = json_get_text(request, "request", "");
    if (str_equal(verb, NET_REQUEST_SETTLE))
        settle_and_reply(service, fd);
    else if (str_equal(verb, NET_REQUEST_HOLD))
        begin_hold(service, fd);
    drop_connection(service, source);
    return 0;
}

static int on_connection(sd_event_source *source, int listener, uint32_t events, void *service) {
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

    if (fd >= 0)
        (void)watch_connection(service, fd, on_request);
    return 0;
}

static int on_devices_changed(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    Service *service = userdata;

    netlink_drain(fd, READS_MAX, NULL, NULL);
    if (host_side_is_active(&service->host))
        settle_soon(service);
    return 0;
}

static int on_rules_changed(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    Service *service = userdata;

    netlink_drain(fd, READS_MAX, NULL, NULL);
    host_side_rules_changed(&service->host);
    if (host_side_is_active(&service->host))
        settle_soon(service);
    return 0;
}

static int on_trace(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    netlink_drain(fd, READS_MAX, trace_on_message, NULL);
    return 0;
}

static int subscribe(Service *service, Netlink *netlink, int protocol, unsigned groups,
                     sd_event_io_handler_t handler) {
    int r = netlink_open(netlink, protocol, groups);
    if (r < 0)
        return r;
    return sd_event_add_io(service->loop, NULL, mnl_socket_get_fd(netlink->socket), EPOLLIN, handler,
                           service);
}

static int make_loop(Service *service, int listener) {
    int r = sd_event_new(&service->loop);
    if (r < 0)
        return r;
    r = subscribe(service, &service->device_events, NETLINK_ROUTE,
                  GROUP_BIT(RTNLGRP_LINK) | GROUP_BIT(RTNLGRP_IPV4_NETCONF), on_devices_changed);
    if (r < 0)
        return r;
    r = subscribe(service, &service->rule_events, NETLINK_NETFILTER, GROUP_BIT(NFNLGRP_NFTABLES),
                  on_rules_changed);
    if (r < 0)
        return r;
    r = subscribe(service, &service->traces, NETLINK_NETFILTER, GROUP_BIT(NFNLGRP_NFTRACE), on_trace);
    if (r < 0)
        return r;
    return sd_event_add_io(service->loop, NULL, listener, EPOLLIN, on_connection, service);
}

static int set_up(Service *service, Error *error) {
    auto_strv char **names = NULL;
    int listener = -1, stored = -1;

    int count = sd_listen_fds_with_names(true, &names);
    for (int i = 0; i < count; i++) {
        if (str_equal(names[i], HOST_TABLE_FD_NAME))
            stored = SD_LISTEN_FDS_START + i;
        else
            listener = SD_LISTEN_FDS_START + i;
    }
    if (listener < 0)
        return error_set(error, EINVAL, "this needs sbx-net.socket");

    int r = host_side_init(&service->host, stored, error);
    if (r < 0)
        return r;
    r = make_loop(service, listener);
    if (r < 0)
        return error_system(error, r, "cannot set up the event loop");
    return 0;
}

static void settle_if_due(Service *service) {
    Error error = {0};

    if (now(CLOCK_MONOTONIC) < service->due)
        return;
    if (settle(service, &error) < 0)
        say("%s", error.message);
}

static bool is_idle(const Service *service) {
    if (service->connections > 0 || service->due != FOREVER)
        return false;
    return !host_side_is_active(&service->host);
}

static int serve(Error *error) {
    /* `due` starts at 0, so the host's side is settled at once. */
    static Service service;

    service.idle_since = now(CLOCK_MONOTONIC);
    int r = set_up(&service, error);
    if (r < 0)
        return r;

    for (;;) {
        settle_if_due(&service);

        bool idle = is_idle(&service);
        usec_t current = now(CLOCK_MONOTONIC);
        usec_t wake = idle ? service.idle_since + IDLE_TIME : service.due;
        if (idle && current >= wake)
            return 0;
        usec_t timeout = wake == FOREVER ? FOREVER : wake - MIN(wake, current);
        r = sd_event_run(service.loop, timeout);
        if (r < 0)
            return error_system(error, r, "the event loop failed");
    }
}

int net_service_main(const char *verb) {
    Error error = {0};
    int r;

    assert_unprivileged();
    if (str_equal(verb, "keep"))
        r = serve(&error);
    else if (str_equal(verb, "close"))
        r = host_side_close(&error);
    else
        r = error_set(&error, EINVAL, "unknown verb '%s'; see sbx-net(8)", verb);
    if (r < 0)
        say("%s", error.message);
    return r;
}
