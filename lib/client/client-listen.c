/* Accepts connections until a sandbox has ended, and starts a process for each. */
#include "client-listen.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "client-port.h"
#include "client-wake.h"
#include "file.h"
#include "first-run.h"
#include "paths.h"
#include "port-stream.h"
#include "process.h"
#include "snapshot.h"

#define OWN_CHECK_INTERVAL (500 * MSEC)
/* How often to look for a child that has ended, while one is awaited. */
#define REAP_INTERVAL (10 * MSEC)
/* The time in which children may pass on a sandbox's last bytes. */
#define LAST_BYTES_TIME SECOND

/* The entries of the poll array. */
enum {
    POLL_INTERRUPT,
    POLL_NEWS,
    POLL_FIRST_LISTENER,
};

typedef struct Accepted {
    const Acceptor *acceptor;
    size_t listener_index;
    int fd;
} Accepted;

static int serve_in_child(void *userdata) {
    const Accepted *accepted = userdata;
    const Acceptor *acceptor = accepted->acceptor;

    for (size_t i = 0; i < acceptor->listener_count; i++)
        close(acceptor->listeners[i]);
    (void)setsockopt(accepted->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    /* A peer that vanishes without a word would hold one of the sandbox's connections for ever. */
    (void)setsockopt(accepted->fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    acceptor->serve(accepted->fd, accepted->listener_index, acceptor->userdata);
    return 0;
}

/* Returns whether a child was started. */
static bool accept_one(const Acceptor *acceptor, size_t index) {
    auto_close int fd = accept4(acceptor->listeners[index], NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0) {
        /* If descriptors or memory have run out, the listener stays readable. */
        if (errno != EAGAIN)
            (void)poll(NULL, 0, REAP_INTERVAL / MSEC);
        return false;
    }

    Accepted accepted = {acceptor, index, fd};
    int r =
        process_spawn(&(Spawn){.function = serve_in_child, .userdata = &accepted, .dies_with_parent = true});
    if (r < 0)
        socket_reset_on_close(fd, true);
    return r >= 0;
}

static void reap(unsigned *children) {
    while (*children > 0 && waitpid(-1, NULL, WNOHANG) > 0)
        (*children)--;
}

static int accept_until_over(const Acceptor *acceptor, unsigned *children, Error *error) {
    for (;;) {
        struct pollfd fds[POLL_FIRST_LISTENER + LISTENERS_MAX] = {
            [POLL_INTERRUPT] = {.fd = client_interrupt_fd(), .events = POLLIN},
            [POLL_NEWS] = {.fd = acceptor->news, .events = POLLIN},
        };

        reap(children);
        bool is_full = *children >= PORT_CONNECTIONS_MAX;
        size_t count = is_full ? 0 : acceptor->listener_count;
        for (size_t i = 0; i < count; i++)
            fds[POLL_FIRST_LISTENER + i] = (struct pollfd){.fd = acceptor->listeners[i], .events = POLLIN};
        usec_t timeout = is_full ? REAP_INTERVAL : acceptor->check_interval;
        if (poll(fds, POLL_FIRST_LISTENER + count, (int)(timeout / MSEC)) < 0 && errno != EINTR)
            return error_system(error, errno, "cannot wait for connections");

        if (fds[POLL_INTERRUPT].revents)
            return client_interrupted(error);
        if (acceptor->has_ended(acceptor->userdata))
            return client_gone(error);
        for (size_t i = 0; i < count; i++)
            if (fds[POLL_FIRST_LISTENER + i].revents && accept_one(acceptor, i))
                (*children)++;
    }
}

int acceptor_run(const Acceptor *acceptor, Error *error) {
    unsigned children = 0;

    assert(acceptor->listener_count <= LISTENERS_MAX);
    for (size_t i = 0; i < acceptor->listener_count; i++)
        if (fcntl(acceptor->listeners[i], F_SETFL, O_NONBLOCK) < 0)
            return error_system(error, errno, "cannot wait for connections");
    if (acceptor->has_ended(acceptor->userdata))
        return client_gone(error);
    int r = accept_until_over(acceptor, &children, error);

    usec_t deadline = now(CLOCK_MONOTONIC) + LAST_BYTES_TIME;
    reap(&children);
    while (children > 0 && now(CLOCK_MONOTONIC) < deadline) {
        (void)poll(NULL, 0, REAP_INTERVAL / MSEC);
        reap(&children);
    }
    return r;
}

/* The sandbox that client_serve_listeners() serves. Its children inherit this. */
static struct {
    FirstRun first;
    int pause; /* Its saved state, or -1. Keeping it open saves asking sbx-launch at each check. */
    ServeConnection serve;
} served = {.pause = -1};

static int open_pause(const char *name, json_t **ret_machine) {
    auto_json json_t *record = NULL;
    Error failure = {0};

    auto_close int pause = client_open_pause(name, &failure);
    if (str_equal(failure.reason, "no_sandbox"))
        return -ENOENT;
    if (pause < 0)
        return pause;
    int r = snapshot_read(pause, &record, &failure);
    if (r < 0)
        return r;
    *ret_machine = json_incref(json_object_get(record, "machine"));
    return take_fd(&pause);
}

int client_read_machine(const char *name, json_t **ret) {
    Slot slot;

    bool is_callers = slot_read(name, &slot) >= 0 && (geteuid() == 0 || slot.owner == geteuid());
    if (is_callers && job_read_file(name, JOB_MACHINE, ret) >= 0)
        return 0;
    auto_close int pause = open_pause(name, ret);
    return pause < 0 ? pause : 0;
}

static bool is_still_paused(void) {
    auto_json json_t *machine = NULL;

    if (served.pause >= 0 && faccessat(served.pause, SNAPSHOT_INFO, F_OK, 0) == 0)
        return true;
    fd_close(&served.pause);
    auto_close int pause = open_pause(served.first.name, &machine);
    /* Any other failure says nothing about the sandbox. */
    if (pause < 0)
        return pause != -ENOENT;
    if (!first_run_matches(&served.first, machine))
        return false;
    served.pause = take_fd(&pause);
    return true;
}

static bool own_sandbox_has_ended(void *userdata) {
    NameHolder holder = first_run_find_holder(&served.first);

    if (holder != HOLDER_NONE)
        return holder == HOLDER_OTHER;
    if (is_still_paused())
        return false;
    /* It may have been resumed meanwhile. */
    holder = first_run_find_holder(&served.first);
    return holder == HOLDER_NONE || holder == HOLDER_OTHER;
}

static void serve_own_sandbox(int fd, size_t listener_index, void *userdata) {
    auto_connection Connection sandbox = CONNECTION_NONE;

    memcpy(sandbox.name, served.first.name, sizeof sandbox.name);
    served.serve(&sandbox, fd, listener_index, userdata);
}

/* client_explain() would describe the later sandbox, so this is not -ESHUTDOWN. */
static int name_was_taken(const FirstRun *first, Error *error) {
    error_set(error, ENOENT, "%s has ended, and another sandbox has its name now", first->name);
    return error_reason(error, ENOENT, "no_sandbox");
}

int client_check_exists(Connection *connection, Error *error) {
    auto_json json_t *machine = NULL;

    if (client_read_machine(connection->name, &machine) < 0)
        return client_gone(error);
    served.first = first_run_of(connection->name, machine);
    return 0;
}

int client_serve_listeners(Connection *connection, const int *listeners, size_t count, ServeConnection serve,
                           void *userdata, Error *error) {
    Acceptor acceptor = {
        .listeners = listeners,
        .listener_count = count,
        .serve = serve_own_sandbox,
        .has_ended = own_sandbox_has_ended,
        .check_interval = OWN_CHECK_INTERVAL,
        .news = -1,
        .userdata = userdata,
    };

    /* A caller that has checked already means the sandbox that had the name then. */
    if (!str_equal(served.first.name, connection->name)) {
        int r = client_check_exists(connection, error);
        if (r < 0)
            return r;
    }
    served.serve = serve;
    int r = acceptor_run(&acceptor, error);
    fd_close(&served.pause);

    if (r == -ESHUTDOWN && first_run_find_holder(&served.first) == HOLDER_OTHER)
        return name_was_taken(&served.first, error);
    /* The run that the caller knew may have ended in a pause long ago. The newest says how the sandbox ended.
     */
    connection->invocation[0] = '\0';
    fd_close(&connection->run);
    return r;
}

int client_connect_same(Connection *sandbox, const FirstRun *first, Error *error) {
    int r = client_connect_awake(sandbox, error);
    if (r < 0)
        return r;
    /* A name never returns to an earlier sandbox, so a check after connecting cannot be overtaken. */
    NameHolder holder = first_run_find_holder(first);
    if (holder == HOLDER_SAME)
        return 0;
    link_done(&sandbox->link);
    return holder == HOLDER_OTHER ? name_was_taken(first, error) : client_gone(error);
}

int client_connect_served(Connection *sandbox, Error *error) {
    return client_connect_same(sandbox, &served.first, error);
}
