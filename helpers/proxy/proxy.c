/* Finishes the proxy's confinement, and runs its event loop. */
#include "proxy.h"

#include <signal.h>
#include <sys/socket.h>

#include "confine.h"
#include "name-server.h"
#include "network.h"
#include "outcome.h"
#include "proxy-report.h"
#include "resolver.h"
#include "syscall-filter.h"
#include "tcp-relay.h"

#define ALLOWED_CALLS                                                                                        \
    "accept4 brk clock_gettime close connect epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait "   \
    "exit_group getpid getrandom getsockopt gettid lseek madvise mmap mremap munmap read recvfrom "          \
    "restart_syscall sendto setsockopt shutdown socket-inet timerfd_create timerfd_settime write"

/* The name server and the relay both work from this plan. Its file stays open, because the proxy can open
 * none once it is confined. */
static NetworkPlan plan;
static int plan_file;

/* sbx-net has rewritten the plan. If it gets no answer, it lets the job reach nothing. */
static int on_reload(sd_event_source *source, int listener, uint32_t events, void *userdata) {
    ON_EXIT(network_plan_done) NetworkPlan fresh = {0};

    auto_close int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return 0;
    if (network_plan_read_fd(plan_file, &fresh) < 0)
        return 0;

    Policy earlier = plan.policy;
    plan.policy = fresh.policy;
    fresh.policy = earlier;
    tcp_relay_end_forbidden();
    (void)send(fd, "", 1, 0);
    return 0;
}

static int on_supervisor_gone(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    return sd_event_exit(sd_event_source_get_event(source), 0);
}

static int open_port(int type, uint16_t port) {
    struct sockaddr_in address = socket_address(PROXY_ADDRESS, port);

    auto_close int fd = socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    if (bind(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return -errno;
    if (type == SOCK_STREAM && listen(fd, SOMAXCONN) < 0)
        return -errno;
    return take_fd(&fd);
}

static int start_listening(ProxySockets *sockets) {
    sockets->dns_datagrams = open_port(SOCK_DGRAM, NETWORK_DNS_PORT);
    if (sockets->dns_datagrams < 0)
        return sockets->dns_datagrams;
    sockets->dns_streams = open_port(SOCK_STREAM, NETWORK_DNS_PORT);
    if (sockets->dns_streams < 0)
        return sockets->dns_streams;
    sockets->relay = open_port(SOCK_STREAM, NETWORK_RELAY_PORT);
    if (sockets->relay < 0)
        return sockets->relay;
    sockets->reload = open_port(SOCK_STREAM, NETWORK_RELOAD_PORT);
    if (sockets->reload < 0)
        return sockets->reload;
    return 0;
}

static int make_loop(const ProxySockets *sockets, sd_event **ret) {
    int r = sd_event_new(ret);
    if (r < 0)
        return r;
    r = name_server_start(*ret, &plan, sockets);
    if (r < 0)
        return r;
    r = tcp_relay_start(*ret, &plan.policy, sockets->relay);
    if (r < 0)
        return r;
    r = sd_event_add_io(*ret, NULL, sockets->reload, EPOLLIN, on_reload, NULL);
    if (r < 0)
        return r;
    return sd_event_add_io(*ret, NULL, SUPERVISOR_FD, EPOLLIN, on_supervisor_gone, NULL);
}

static int set_up(const char *job, ProxySockets *sockets, sd_event **ret_loop, Error *error) {
    plan_file = network_plan_open(job);
    int r = plan_file < 0 ? plan_file : network_plan_read_fd(plan_file, &plan);
    if (r < 0)
        return error_system(error, r, "cannot read the job's plan; see sbx-proxy(8)");
    r = start_listening(sockets);
    if (r < 0)
        return error_system(error, r, "cannot listen on " PROXY_ADDRESS_TEXT);
    r = confine_system_calls(ALLOWED_CALLS);
    if (r < 0)
        return error_system(error, r, "cannot confine the proxy");
    r = resolver_await_start(sockets->resolver);
    if (r < 0)
        return error_system(error, r, "cannot confine the resolver");
    r = make_loop(sockets, ret_loop);
    if (r < 0)
        return error_system(error, r, "cannot set up the event loop");
    return 0;
}

int proxy_run(const char *job, int resolver) {
    ProxySockets sockets = {.resolver = resolver};
    static sd_event *loop;
    Error error = {0};

    assert_unprivileged();
    (void)signal(SIGPIPE, SIG_IGN);
    int r = set_up(job, &sockets, &loop, &error);
    proxy_report_start(&error);
    if (r < 0)
        return EXIT_SBX_FAILED;
    r = sd_event_loop(loop);
    return r == 0 ? EXIT_SUCCESS : EXIT_SBX_FAILED;
}
