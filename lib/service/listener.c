/* Accepting connections, and starting a process for each. So a handler may block, and a crash costs one
 * connection. */
#include "listener.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <sodium.h>
#include <systemd/sd-daemon.h>

#include "peer.h"
#include "process.h"
#include "rate-limit.h"
#include "registry-holder.h"

/* While there is no seat, new connections wait in the socket, and this is how often they are tried again. */
#define RETRY_INTERVAL (10 * MSEC)

typedef struct Accepted {
    const Server *server;
    int fd;
    bool is_local;
    Seat *seat;
} Accepted;

/* These live until the process exits, and are never freed. */
static int listener_count;
static char **listener_names;
static Tls tls;

static int serve_in_child(void *userdata) {
    const Accepted *accepted = userdata;

    for (int i = 0; i < listener_count; i++)
        close(SD_LISTEN_FDS_START + i);
    accepted->server->serve(accepted->fd, accepted->is_local, accepted->seat, &tls);
    return EXIT_SUCCESS;
}

static void start_child(Accepted *accepted) {
    accepted->seat = seat_take(peer_origin(accepted->fd), accepted->is_local, now(CLOCK_MONOTONIC));

    int pid = process_spawn(&(Spawn){.function = serve_in_child, .userdata = accepted});
    if (pid < 0) {
        seat_free(accepted->seat);
        if (accepted->server->turn_away)
            accepted->server->turn_away(accepted->fd,
                                        "the host cannot start a process for another connection");
        return;
    }
    seat_set_process(accepted->seat, pid);
}

static int on_retry(sd_event_source *timer, usec_t time, void *listener) {
    sd_event_source_unref(timer);
    return sd_event_source_set_enabled(listener, SD_EVENT_ON);
}

static int accept_later(sd_event_source *listener) {
    sd_event_source *timer;

    int r = sd_event_add_time_relative(sd_event_source_get_event(listener), &timer, CLOCK_MONOTONIC,
                                       RETRY_INTERVAL, MSEC, on_retry, listener);
    /* Without a timer the listener must stay on, or it would never accept again. */
    if (r < 0)
        return 0;
    return sd_event_source_set_enabled(listener, SD_EVENT_OFF);
}

static int on_connection(sd_event_source *source, int listener, uint32_t events, void *userdata) {
    const Server *server = userdata;
    const char *name = listener_names[listener - SD_LISTEN_FDS_START];
    Accepted accepted = {.server = server, .is_local = str_equal(name, "local")};
    pid_t dropped;

    if (!seats_make_room(accepted.is_local, now(CLOCK_MONOTONIC), &dropped))
        return accept_later(source);
    /* A process has its seat until it is reaped, so the pid cannot have been reused. */
    if (dropped > 0)
        (void)kill(dropped, SIGKILL);

    accepted.fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (accepted.fd < 0)
        return 0;
    start_child(&accepted);

    /* A peer can make close() block, by passing a socket that lingers. */
    process_guard_begin();
    fd_close(&accepted.fd);
    process_guard_end();
    return 0;
}

static int on_sigchld(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata) {
    const Server *server = userdata;
    int status;
    pid_t pid;

    while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
        /* A stranger's process has created nothing, and strangers must not be able to cause sweeps. */
        bool was_dropped = seats_free_process(pid);
        if (WIFSIGNALED(status) && !was_dropped && server->after_crash)
            server->after_crash(sd_event_source_get_event(source));
    }
    return 0;
}

/* A listener must start despite a mistake in sbx.conf, so that root can revoke a key. Requests report the
 * mistake. */
static int init_seats(Key max_connections, Error *error) {
    ON_EXIT(settings_done) Settings host = {0};

    if (settings_load_host(&host, KEYS_API, &(Error){0}) < 0) {
        settings_done(&host);
        int r = settings_init(&host, error);
        if (r < 0)
            return r;
    }
    int r = seats_init((unsigned)host.of[max_connections].number);
    if (r < 0)
        return error_system(error, r, "cannot map the memory for counting connections");
    return 0;
}

/* Sets up what the connections' processes share. */
static int init_shared_state(Key max_connections, Error *error) {
    if (sodium_init() < 0)
        return error_set(error, EIO, "cannot initialize libsodium");
    int r = rate_limit_init();
    if (r < 0)
        return error_system(error, r, "cannot map the memory for rate limits");
    return init_seats(max_connections, error);
}

static int run_event_loop(Server *server) {
    ON_EXIT(sd_event_unrefp) sd_event *loop = NULL;

    int r = sd_event_new(&loop);
    if (r < 0)
        return r;
    for (int i = 0; i < listener_count; i++) {
        int listener = SD_LISTEN_FDS_START + i;
        if (fcntl(listener, F_SETFL, O_NONBLOCK) < 0)
            return -errno;
        r = sd_event_add_io(loop, NULL, listener, EPOLLIN, on_connection, server);
        if (r < 0)
            return r;
    }
    r = sd_event_add_signal(loop, NULL, SIGCHLD | SD_EVENT_SIGNAL_PROCMASK, on_sigchld, server);
    if (r < 0)
        return r;
    return sd_event_loop(loop);
}

int listener_run(Server *server, Error *error) {
    listener_count = sd_listen_fds_with_names(1, &listener_names);
    if (listener_count < 1)
        return error_set(error, EINVAL, "this is started by %s.socket; see %s(8)", server->program,
                         server->program);
    int r = init_shared_state(server->max_connections, error);
    if (r < 0)
        return r;
    /* This comes first, so that the child has no copy of the private key. */
    registry_holder_start();
    r = server->load_tls(&tls, error);
    if (r < 0)
        return r;
    r = run_event_loop(server);
    return error_system(error, r, "the event loop failed");
}
