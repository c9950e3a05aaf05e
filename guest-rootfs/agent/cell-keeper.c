/* The keeper's loop: it receives a call, stores its source, relays the engine's output, and answers. */
#include "cell-keeper.h"

#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "call-packet.h"
#include "file.h"
#include "process.h"
#include "runner.h"
#include "wait-for.h"

#define SOURCE_SIZE_MAX (64 * MIB)
#define CHUNK_SIZE (64 * KIB)

/* Carries one of the engine's output streams to the current call. */
typedef struct Relay {
    int from;
    Buffer unsent;
} Relay;

static struct {
    const CellEngine *engine;
    pid_t engine_pid;
    int engine_pidfd;
    int end_fd;
    int interrupts;
    Relay relays[STREAM_COUNT]; /* That of STREAM_IN is not used. */
    int call[STREAM_COUNT];     /* The current call's streams, or -1. */
} keeper = {.call = {-1, -1, -1, -1}};

const CellEngine *cell_engine_find(const char *language) {
    static const CellEngine *const engines[] = {&bash_engine, &node_engine};

    for (size_t i = 0; i < COUNT_OF(engines); i++)
        if (str_equal(engines[i]->language, language))
            return engines[i];
    return NULL;
}

/* Between calls the output is read and dropped, so that the engine never blocks. */
static void take_output(int stream, size_t size) {
    Relay *relay = &keeper.relays[stream];

    if (buffer_reserve(&relay->unsent, size) < 0)
        return;
    ssize_t n = read(relay->from, relay->unsent.memory + relay->unsent.end, size);
    if (n > 0 && keeper.call[stream] >= 0)
        relay->unsent.end += (size_t)n;
}

static void send_output(int stream) {
    Buffer *unsent = &keeper.relays[stream].unsent;

    if (buffer_size(unsent) > 0 && buffer_write(unsent, keeper.call[stream]) < 0)
        buffer_done(unsent);
}

/* A stream is not read while its last piece waits, so a slow caller slows the engine down. */
static struct pollfd relay_event(int stream) {
    const Relay *relay = &keeper.relays[stream];

    if (buffer_size(&relay->unsent) > 0)
        return (struct pollfd){keeper.call[stream], POLLOUT, 0};
    return (struct pollfd){relay->from, POLLIN, 0};
}

/* Relays output until `fd` is readable. Returns -EINTR for an interrupt, and -ECHILD if the engine has ended.
 */
static int relay_until_readable(int fd) {
    enum {
        AWAITED = STREAM_IN,
        INTERRUPTS = STREAM_COUNT,
        ENGINE,
        COUNT
    };

    for (;;) {
        struct pollfd fds[COUNT] = {
            [AWAITED] = {fd, POLLIN, 0},
            [INTERRUPTS] = {keeper.interrupts, POLLIN, 0},
            [ENGINE] = {keeper.engine_pidfd, POLLIN, 0},
        };
        struct signalfd_siginfo interrupt;

        for (int stream = STREAM_OUT; stream < STREAM_COUNT; stream++)
            fds[stream] = relay_event(stream);
        if (poll(fds, COUNT, -1) < 0 && errno != EINTR)
            return -errno;

        for (int stream = STREAM_OUT; stream < STREAM_COUNT; stream++) {
            if (fds[stream].revents && fds[stream].events == POLLIN)
                take_output(stream, CHUNK_SIZE);
            send_output(stream);
        }
        if (fds[ENGINE].revents)
            return -ECHILD;
        if (fds[INTERRUPTS].revents && read(keeper.interrupts, &interrupt, sizeof interrupt) > 0)
            return -EINTR;
        if (fds[AWAITED].revents)
            return 0;
    }
}

/* Sends what the engine has written so far, and no more, since a background job might never stop writing. */
static void end_streams(void) {
    for (int stream = STREAM_OUT; stream < STREAM_COUNT; stream++) {
        int capacity = fcntl(keeper.relays[stream].from, F_GETPIPE_SZ);
        take_output(stream, capacity > 0 ? (size_t)capacity : CHUNK_SIZE);
    }
    for (int stream = STREAM_OUT; stream < STREAM_COUNT; stream++) {
        (void)fcntl(keeper.call[stream], F_SETFL, 0);
        while (buffer_size(&keeper.relays[stream].unsent) > 0)
            send_output(stream);
    }
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        fd_close(&keeper.call[stream]);
}

/* The file ends with a newline, because bash does not see the end of a here-document on a line that has none.
 */
static int store_source(int file) {
    char chunk[CHUNK_SIZE];

    for (size_t size = 0; size <= SOURCE_SIZE_MAX;) {
        int r = relay_until_readable(keeper.call[STREAM_IN]);
        if (r < 0)
            return r;
        ssize_t n = read(keeper.call[STREAM_IN], chunk, sizeof chunk);
        if (n < 0)
            return -errno;
        if (n == 0)
            return write_all(file, "\n", 1);

        r = write_all(file, chunk, (size_t)n);
        if (r < 0)
            return r;
        size += (size_t)n;
    }
    return -EFBIG;
}

/* Returns the cell's exit code. */
static int run_cell(const Frame *call) {
    char path[64];

    auto_close int source = memfd_create("cell", MFD_CLOEXEC);
    int r = source < 0 ? -errno : store_source(source);
    if (r == -ECHILD)
        return r;
    if (r < 0) {
        (void)dprintf(keeper.call[STREAM_ERR], "cannot read the code: %s\n", strerror(-r));
        return EXIT_FAILURE;
    }

    snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), source);
    r = keeper.engine->begin_cell(call, path);
    if (r < 0)
        return r;
    while ((r = relay_until_readable(keeper.end_fd)) == -EINTR)
        keeper.engine->interrupt();
    if (r < 0)
        return r;
    return keeper.engine->finish_cell();
}

static int serve_call(void) {
    ON_EXIT(fields_done) Fields fields = {0};

    int r = relay_until_readable(RUNNER_CONTROL_FD);
    if (r == -EINTR)
        return 0;
    /* An engine that fails to start may end before its first call is taken, which must still get its output.
     */
    bool engine_has_ended = r == -ECHILD;
    if (r < 0 && !(engine_has_ended && wait_for(RUNNER_CONTROL_FD, POLLIN, 0)))
        return r;

    r = call_packet_receive(RUNNER_CONTROL_FD, keeper.call, STREAM_COUNT, &fields.buffer);
    if (r < 0)
        return r;
    for (int stream = STREAM_OUT; stream < STREAM_COUNT; stream++)
        (void)fcntl(keeper.call[stream], F_SETFL, O_NONBLOCK);

    Frame call = fields_as_frame(&fields);
    int code = run_cell(&call);
    end_streams();
    if (code < 0)
        return code;
    return write_all(RUNNER_CONTROL_FD, &(uint8_t){(uint8_t)code}, 1);
}

/* The keeper holds the writing ends too, so that a relay never meets the end of its stream. */
static int open_streams(int streams[static STREAM_COUNT]) {
    streams[STREAM_IN] = STDIN_FILENO;
    for (int stream = STREAM_OUT; stream < STREAM_COUNT; stream++) {
        int ends[2];

        if (pipe2(ends, O_CLOEXEC) < 0 || fcntl(ends[0], F_SETFL, O_NONBLOCK) < 0)
            return -errno;
        keeper.relays[stream].from = ends[0];
        streams[stream] = ends[1];
    }
    return 0;
}

static int start_engine(void) {
    int streams[STREAM_COUNT];
    sigset_t interrupt;

    (void)sigemptyset(&interrupt);
    (void)sigaddset(&interrupt, SIGINT);
    (void)sigprocmask(SIG_BLOCK, &interrupt, NULL);
    keeper.interrupts = signalfd(-1, &interrupt, SFD_CLOEXEC);
    if (keeper.interrupts < 0)
        return -errno;
    int r = open_streams(streams);
    if (r < 0)
        return r;

    keeper.engine_pid = keeper.engine->start(streams, &keeper.end_fd);
    if (keeper.engine_pid < 0)
        return keeper.engine_pid;
    keeper.engine_pidfd = (int)syscall(SYS_pidfd_open, keeper.engine_pid, 0);
    return posix_result(keeper.engine_pidfd);
}

/* The agent reports how the keeper ended, so the keeper ends as the engine did. */
static int end_like_engine(void) {
    siginfo_t info = {0};

    /* An engine closes its descriptors a moment before it ends. */
    if (!wait_for(keeper.engine_pidfd, POLLIN, SECOND))
        return EXIT_FAILURE;
    (void)waitid(P_PID, (id_t)keeper.engine_pid, &info, WEXITED);
    if (info.si_code == CLD_EXITED)
        return info.si_status;
    process_reset_signals();
    (void)raise(info.si_status);
    return EXIT_FAILURE;
}

int cell_keeper_run(const char *language) {
    keeper.engine = cell_engine_find(language);
    if (!keeper.engine)
        return EXIT_FAILURE;

    (void)prctl(PR_SET_NAME, "sbx-cells");
    (void)signal(SIGPIPE, SIG_IGN);
    (void)fcntl(RUNNER_CONTROL_FD, F_SETFD, FD_CLOEXEC);
    int r = start_engine();
    if (r < 0) {
        fprintf(stderr, "cannot start %s: %s\n", keeper.engine->program, strerror(-r));
        return EXIT_FAILURE;
    }

    /* Let go of the first call's standard error. Standard output is /dev/null. */
    (void)dup2(STDOUT_FILENO, STDERR_FILENO);
    while (r >= 0)
        r = serve_call();
    return end_like_engine();
}
