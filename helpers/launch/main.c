/* sbx-launch does for members of the group sbx the few things that need root: it starts and stops units,
 * opens a run's record, and stores, opens and removes snapshots. It keeps no state, takes no path from a
 * caller, and knows the caller only by SO_PEERCRED.
 *
 * Each connection gets a request process of its own, which can wait for systemd without holding up the
 * others. That costs a fork, where Accept=yes would cost the start of a unit. */
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <systemd/sd-daemon.h>

#include "dispatch.h"
#include "job-relay.h"
#include "message.h"
#include "paths.h"
#include "pool.h"
#include "process.h"
#include "unix-socket.h"

#define REQUESTS_MAX 1024
#define REQUESTS_FOR_EACH_USER_MAX 256
/* So many processes that have answered, and now look after the pool, count for no user. */
#define ANSWERED_REQUESTS_MAX 256
/* So few processes can each wait on a connection of their own without loading systemd. */
#define REQUESTS_WITHOUT_RELAY 2
#define IDLE_EXIT MINUTE
#define SBX_DISK SBX_LIBEXEC_DIR "/sbx-disk"

typedef struct RequestProcess {
    pid_t pid;
    uid_t caller;
    int connection;
} RequestProcess;

static RequestProcess processes[REQUESTS_MAX];
static size_t process_count;
static int answered_pipe[2];

static size_t count_processes_of(uid_t caller) {
    size_t own = 0;

    for (size_t i = 0; i < process_count; i++)
        if (processes[i].caller == caller)
            own++;
    return own;
}

static void note_answered(void) {
    pid_t pid;

    while (read(answered_pipe[0], &pid, sizeof pid) > 0)
        for (size_t i = 0; i < process_count; i++)
            if (processes[i].pid == pid && count_processes_of(NO_OWNER) < ANSWERED_REQUESTS_MAX)
                processes[i].caller = NO_OWNER;
}

static bool has_room_for(uid_t caller) {
    return process_count < REQUESTS_MAX &&
           (caller == 0 || count_processes_of(caller) < REQUESTS_FOR_EACH_USER_MAX);
}

static int run_request_process(void *userdata) {
    const RequestProcess *process = userdata;

    relay_in_child();
    close(SD_LISTEN_FDS_START);
    serve_request(process->connection, process->caller, answered_pipe[1]);
    return EXIT_SUCCESS;
}

static int start_request_process(sd_event *loop, int connection) {
    RequestProcess process = {.connection = connection};

    int r = socket_peer_uid(connection, &process.caller);
    if (r < 0)
        return r;
    note_answered();
    if (!has_room_for(process.caller))
        return -EBUSY;

    if (process_count >= REQUESTS_WITHOUT_RELAY)
        relay_before_spawn(loop);
    process.pid = process_spawn(&(Spawn){.function = run_request_process, .userdata = &process});
    relay_after_spawn();
    if (process.pid < 0)
        return process.pid;
    processes[process_count++] = process;
    return 0;
}

static int on_connection(sd_event_source *source, int listener, uint32_t events, void *userdata) {
    static const Error busy = {.reason = "capacity",
                               .message = "too many requests are under way; try again shortly"};

    int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (connection < 0)
        return 0;
    if (start_request_process(sd_event_source_get_event(source), connection) < 0)
        (void)datagram_send(connection, message_from_error(&busy), -1);
    process_guard_begin();
    close(connection);
    process_guard_end();
    return 0;
}

static int on_child(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata) {
    bool any_was_killed = false;
    int status;
    pid_t pid;

    while ((pid = waitpid(-1, &status, WNOHANG)) > 0)
        for (size_t i = 0; i < process_count; i++)
            if (processes[i].pid == pid) {
                processes[i] = processes[--process_count];
                any_was_killed |= WIFSIGNALED(status);
            }
    /* A request process that was killed leaves its draft, or the saved state of its fork. */
    if (any_was_killed)
        (void)process_spawn(&(Spawn){.program = SBX_DISK, .argv = (char *[]){SBX_DISK, "sweep", NULL}});
    if (process_count == 0)
        relay_stop();
    return 0;
}

/* Returns once it has been idle for a while. The socket starts it again. */
static int serve(void) {
    ON_EXIT(sd_event_unrefp) sd_event *loop = NULL;

    int r = sd_event_new(&loop);
    if (r < 0)
        return r;
    r = sd_event_add_io(loop, NULL, SD_LISTEN_FDS_START, EPOLLIN, on_connection, NULL);
    if (r < 0)
        return r;
    r = sd_event_add_signal(loop, NULL, SIGCHLD | SD_EVENT_SIGNAL_PROCMASK, on_child, NULL);
    if (r < 0)
        return r;
    if (pipe2(answered_pipe, O_CLOEXEC | O_NONBLOCK) < 0)
        return -errno;
    do
        r = sd_event_run(loop, IDLE_EXIT);
    while (r > 0 || (r == 0 && process_count > 0));
    return r;
}

static int run(int argc, char **argv, Error *error) {
    if (argc == 2 && str_equal(argv[1], "fill-pool"))
        return pool_fill(error);
    if (argc == 2 && str_equal(argv[1], "drain-pool"))
        return pool_drain(error);
    if (argc == 2 && str_equal(argv[1], "trim-pool")) {
        pool_trim(NULL);
        return 0;
    }
    if (sd_listen_fds(1) != 1)
        return error_set(error, EINVAL, "this is started by sbx-launch.socket; see sbx-launch(8)");
    (void)mkdir(SBX_LAUNCH_KEEPS_CHANGES, 0755);
    int r = serve();
    if (r < 0)
        return error_system(error, r, "the event loop failed");
    return 0;
}

int main(int argc, char **argv) {
    Error error = {0};

    umask(022);
    if (run(argc, argv, &error) >= 0)
        return EXIT_SUCCESS;
    say("%s", error.message);
    return EXIT_FAILURE;
}
