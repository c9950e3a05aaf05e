/* Starts the process of each channel, and reports how it ended. channel-relay.c moves the channel's bytes.
 *
 * A channel ends in two steps. EXIT goes out as soon as its process is gone, so that the host stops the
 * command's timeout. CLOSE follows once the output that was written by then has been sent, which a slow
 * reader may delay. What background processes write after the exit is discarded, unless START asks that EXIT
 * wait for them to close the output. */
#include "process-channel.h"

#include <fcntl.h>
#include <sys/wait.h>

#include "boot.h"
#include "cgroup-processes.h"
#include "channel-relay.h"
#include "child-copy.h"
#include "child-query.h"
#include "child.h"
#include "disk-space.h"
#include "interpreter.h"
#include "kept-shell.h"
#include "process.h"
#include "unroutable.h"

/* The place of the process's entry among a channel's poll entries. */
#define POLL_PROCESS STREAM_COUNT

/* What does a channel's work. Only a child has a cgroup and a failure pipe of its own. */
typedef enum Runner {
    RUNNER_CHILD,
    RUNNER_INTERPRETER,
    RUNNER_SHELL,
} Runner;

typedef struct Channel {
    uint32_t id;
    Relay relay;
    Runner runner;
    Shell *shell;             /* For RUNNER_SHELL, until the exit. */
    Interpreter *interpreter; /* For RUNNER_INTERPRETER, until the exit. */
    pid_t pid;                /* Of the child, the interpreter or the shell. */
    bool waits_for_output;    /* The work ends only once no process has its output open. */
    bool exited;

    int exit_fd;      /* It becomes readable when the work has ended. For a child, it is the pidfd. */
    int failure_pipe; /* A child that fails writes a ChildFailure to it. */
    TreePartNote *copy_note;
    Cgroup cgroup;

    /* The guest's counters as they stood at the start. EXIT reports which of them have risen since. */
    SpaceMark space_mark;
    uint64_t unroutable_mark;
    bool always_reports_no_route;
} Channel;

static Channel channels[CHANNELS_MAX];
static size_t channel_count;

static void channel_done(Channel *channel) {
    relay_done(&channel->relay);
    fd_close(&channel->exit_fd);
    fd_close(&channel->failure_pipe);
    copy_note_free(&channel->copy_note);
    cgroup_release(&channel->cgroup);
}

static Channel *find_channel(uint32_t id) {
    for (size_t i = 0; i < channel_count; i++)
        if (channels[i].id == id)
            return &channels[i];
    return NULL;
}

static Runner choose_runner(const Frame *start) {
    if (frame_number(start, "eval", 0))
        return RUNNER_INTERPRETER;
    if (frame_field(start, "shell", NULL))
        return RUNNER_SHELL;
    return RUNNER_CHILD;
}

static RelayKind choose_relay(const Frame *start) {
    if (choose_runner(start) == RUNNER_INTERPRETER)
        return RELAY_PIPES_WITH_REPORT;
    switch (child_kind(start)) {
    case CHILD_COPY:
        return RELAY_LARGE_PIPES;
    case CHILD_QUERY:
        return query_moves_bulk(start) ? RELAY_LARGE_PIPES : RELAY_PIPES;
    case CHILD_COMMAND:
        break;
    }
    if (frame_number(start, "rows", 0) > 0)
        return RELAY_TERMINAL;
    return RELAY_PIPES;
}

/* Work on files runs outside the workload's limits, so that it still succeeds in a guest whose memory is
 * full. */
static CgroupKind choose_cgroup(const Frame *start) {
    switch (child_kind(start)) {
    case CHILD_COPY:
    case CHILD_QUERY:
        return CGROUP_TRANSFER;
    case CHILD_COMMAND:
        break;
    }
    return frame_number(start, "thawed", 0) ? CGROUP_THAWED : CGROUP_WORKLOAD;
}

static int start_child(Channel *channel, const Frame *start, const int stdio[static STDIO_COUNT]) {
    /* Making and removing a cgroup would cost more than the rest of a query, so all queries share one. A
     * query is killed through its pidfd. */
    static Cgroup of_queries = {.fd = -1};
    Cgroup *cgroup = child_kind(start) == CHILD_QUERY ? &of_queries : &channel->cgroup;
    int ends[2];

    int r = cgroup->fd < 0 ? cgroup_acquire(choose_cgroup(start), cgroup) : 0;
    if (r < 0)
        return r;
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return -errno;
    channel->failure_pipe = ends[0];
    auto_close int childs_end = ends[1];

    channel->copy_note = copy_note_new(start);
    r = child_start(start, stdio, childs_end, channel->copy_note, cgroup, &channel->exit_fd);
    if (r < 0)
        return r;
    channel->pid = r;
    return 0;
}

static int call_interpreter(Channel *channel, const Frame *start, const int streams[static STREAM_COUNT],
                            Error *error) {
    int fd = interpreter_call(start, streams, &channel->interpreter, error);
    if (fd < 0)
        return fd;
    channel->exit_fd = fd;
    channel->pid = interpreter_pid(channel->interpreter);
    return 0;
}

static int call_shell(Channel *channel, const Frame *start, const int streams[static STREAM_COUNT],
                      Error *error) {
    int fd = shell_call(start, streams, &channel->shell, error);
    if (fd < 0)
        return fd;
    channel->exit_fd = fd;
    channel->pid = shell_pid(channel->shell);
    return 0;
}

static void close_streams(int (*fds)[STREAM_COUNT]) {
    for (Stream stream = 0; stream < STREAM_COUNT; stream++)
        fd_close(&(*fds)[stream]);
}

/* This fills in the error only for a failure that has a reason. */
static int start_work(Channel *channel, const Frame *start, Error *error) {
    ON_EXIT(close_streams) int theirs[STREAM_COUNT] = {-1, -1, -1, -1};

    if (channel_count == CHANNELS_MAX)
        return -EAGAIN;
    int r = relay_open(&channel->relay, start, theirs);
    if (r < 0)
        return r;

    switch (channel->runner) {
    case RUNNER_INTERPRETER:
        return call_interpreter(channel, start, theirs, error);
    case RUNNER_SHELL:
        return call_shell(channel, start, theirs, error);
    case RUNNER_CHILD:
        break;
    }
    return start_child(channel, start, theirs);
}

static void report_failed_start(Link *link, const Frame *start, int code, const Error *error) {
    ChildFailure failure = {.code = code, .error = *error};
    Fields exit = {0};

    if (error->reason[0] == '\0') {
        const char *cause = code == -EAGAIN ? "the sandbox is at its limit of processes" : strerror(-code);

        error_set(&failure.error, code, "%s", cause);
    }
    child_add_failure(&failure, &exit);
    if (choose_runner(start) == RUNNER_SHELL)
        shell_report_unchanged(frame_field(start, "shell", NULL), &exit);
    link_send_fields(link, FRAME_EXIT, start->channel, &exit);
    link_send(link, FRAME_CLOSE, start->channel, 0, NULL, 0);
}

static void start_channel(Link *link, const Frame *start) {
    Channel channel = {
        .id = start->channel,
        .runner = choose_runner(start),
        .waits_for_output = frame_number(start, "wait_for_output", 0) != 0,
        .exit_fd = -1,
        .failure_pipe = -1,
        .cgroup.fd = -1,
        .space_mark = space_mark(child_kind(start) == CHILD_COMMAND),
        .unroutable_mark = unroutable_mark(),
        .always_reports_no_route = frame_number(start, "always_no_route", 0) != 0,
    };
    Error error = {0};

    relay_init(&channel.relay, channel.id, choose_relay(start));
    int r = start_work(&channel, start, &error);
    if (r < 0) {
        report_failed_start(link, start, r, &error);
        channel_done(&channel);
        return;
    }
    channels[channel_count++] = channel;

    /* A supervisor that does not ask for this frame may not know it. */
    if (frame_number(start, "report_pid", 0)) {
        Fields started = {0};

        fields_add_number(&started, "pid", (uint64_t)channel.pid);
        link_send_fields(link, FRAME_STARTED, channel.id, &started);
    }
}

static void kill_channel(Channel *channel, const Frame *frame) {
    bool gently = frame_number(frame, "gently", 0) != 0;

    /* A process that the kill does not reach may have the output open. */
    channel->waits_for_output = false;

    if (channel->runner == RUNNER_CHILD) {
        cgroup_kill(&channel->cgroup);
        /* Signal the process too, because a workload that runs as root can leave its cgroup. */
        (void)process_signal(channel->exit_fd, SIGKILL);
        return;
    }

    /* Once this call has ended, the interpreter or the shell may be running another. */
    if (channel->exited)
        return;
    if (channel->runner == RUNNER_SHELL && gently)
        shell_interrupt(channel->shell);
    else if (channel->runner == RUNNER_SHELL)
        shell_kill(channel->shell);
    else if (gently)
        interpreter_interrupt(channel->interpreter);
    else
        interpreter_kill(channel->interpreter);
}

static void signal_channel(Channel *channel, const Frame *frame) {
    int signal = (int)frame_number(frame, "signal", 0);
    bool main_only = frame_number(frame, "main_only", 0) != 0;

    if (channel->exited)
        return;
    if (frame_number(frame, "ends_wait", 0))
        channel->waits_for_output = false;
    switch (channel->runner) {
    case RUNNER_INTERPRETER:
        interpreter_signal(channel->interpreter, signal, main_only);
        return;
    case RUNNER_SHELL:
        shell_signal(channel->shell, signal, main_only);
        return;
    case RUNNER_CHILD:
        break;
    }
    if (main_only)
        (void)process_signal(channel->exit_fd, signal);
    else
        cgroup_signal_all(&channel->cgroup, channel->pid, channel->exit_fd, signal);
}

int channels_handle_frame(Link *link, const Frame *frame) {
    if (frame->type == FRAME_START) {
        start_channel(link, frame);
        return 0;
    }

    if (frame->type == FRAME_KILL && frame_field(frame, "shell", NULL)) {
        shell_close(frame_field(frame, "shell", NULL));
        return 0;
    }

    if (frame->type == FRAME_KILL && frame_field(frame, "context", NULL)) {
        interpreter_close(frame_field(frame, "context", NULL));
        return 0;
    }

    /* The host may have sent the frame before it saw the channel's CLOSE. */
    Channel *channel = find_channel(frame->channel);
    if (!channel)
        return 0;

    if (frame->type == FRAME_KILL) {
        if (frame_field(frame, "signal", NULL))
            signal_channel(channel, frame);
        else
            kill_channel(channel, frame);
        return 0;
    }
    return relay_handle_frame(&channel->relay, link, frame);
}

void channels_reset_windows(void) {
    for (size_t i = 0; i < channel_count; i++)
        relay_reset_windows(&channels[i].relay);
}

/* Returns false if the child cannot be waited for yet. */
static bool reap_child(Channel *channel, Fields *exit) {
    siginfo_t info = {0};
    ChildFailure failure;

    if (waitid(P_PIDFD, (id_t)channel->exit_fd, &info, WEXITED | WNOHANG) < 0)
        return false;
    if (info.si_pid == 0)
        return false;

    copy_note_free(&channel->copy_note);
    child_add_exit_status(&info, exit);
    if (child_read_failure(channel->failure_pipe, &failure))
        child_add_failure(&failure, exit);
    if (channel->cgroup.kind == CGROUP_WORKLOAD)
        cgroup_add_usage(&channel->cgroup, exit);
    fields_add_number(exit, "oom", cgroup_ran_out_of_memory(&channel->cgroup));
    return true;
}

/* Adds how the work ended. Returns false if that is not known yet. */
static bool finish_work(Channel *channel, Fields *exit) {
    switch (channel->runner) {
    case RUNNER_INTERPRETER:
        interpreter_finish_call(TAKE(channel->interpreter), exit);
        return true;
    case RUNNER_SHELL:
        shell_finish_call(TAKE(channel->shell), exit);
        return true;
    case RUNNER_CHILD:
        break;
    }
    return reap_child(channel, exit);
}

static bool exited_with_zero(const Fields *exit) {
    Frame frame = fields_as_frame(exit);

    return frame_number(&frame, "code", 1) == 0;
}

static void report_exit(Link *link, Channel *channel) {
    Fields exit = {0};

    if (!finish_work(channel, &exit))
        return;
    channel->exited = true;
    fd_close(&channel->exit_fd);
    relay_on_exit(&channel->relay);

    /* A missing network matters mostly as the cause of a failure, so a success waits for the counter only if
     * the host has asked for that. */
    bool no_route = false;
    if (channel->always_reports_no_route || !exited_with_zero(&exit))
        no_route = unroutable_rose_since(channel->unroutable_mark);
    unroutable_request_refresh();

    fields_add_number(&exit, "no_route", no_route);
    space_report(channel->space_mark, &exit);
    link_send_fields(link, FRAME_EXIT, channel->id, &exit);
}

/* After the exit, an output must be read once more even if it is silent, so poll() must not block while one
 * has room in its window. The scratch disk's descriptor does that job, because a folder always polls as
 * ready. */
static int process_poll_fd(const Channel *channel) {
    if (channel->waits_for_output && !relay_output_ended(&channel->relay))
        return -1;
    if (!channel->exited)
        return channel->exit_fd;
    if (relay_can_send(&channel->relay))
        return boot_scratch_fd();
    return -1;
}

static void prepare_poll(const Channel *channel, struct pollfd own[static CHANNEL_POLL_COUNT]) {
    relay_prepare_poll(&channel->relay, own);
    own[POLL_PROCESS] = (struct pollfd){.fd = process_poll_fd(channel), .events = POLLIN};
}

size_t channels_prepare_poll(struct pollfd *fds) {
    for (size_t i = 0; i < channel_count; i++)
        prepare_poll(&channels[i], fds + i * CHANNEL_POLL_COUNT);
    return channel_count * CHANNEL_POLL_COUNT;
}

static void close_channel(Link *link, Channel *channel) {
    /* Flush at once, so that the host does not wait for the cleanup. A failure shows again at the next flush.
     */
    link_send(link, FRAME_CLOSE, channel->id, 0, NULL, 0);
    (void)link_flush(link);

    channel_done(channel);
    channel_count--;
    *channel = channels[channel_count];
}

static void dispatch(Link *link, Channel *channel, const struct pollfd own[static CHANNEL_POLL_COUNT]) {
    relay_dispatch_input(&channel->relay, link, own);
    if (own[POLL_PROCESS].revents && !channel->exited)
        report_exit(link, channel);
    relay_dispatch_output(&channel->relay, link, own);

    if (channel->exited && relay_output_ended(&channel->relay))
        close_channel(link, channel);
}

void channels_dispatch(Link *link, const struct pollfd *fds, size_t count) {
    /* Go backwards, because closing a channel moves the last one into its place. */
    for (size_t left = count / CHANNEL_POLL_COUNT; left > 0; left--)
        dispatch(link, &channels[left - 1], fds + (left - 1) * CHANNEL_POLL_COUNT);
}

static void abandon(Link *link, Channel *channel) {
    kill_channel(channel, &(Frame){0});
    if (!channel->exited)
        (void)process_wait(channel->pid);
    close_channel(link, channel);
}

void channels_run_alone(Link *link, const Frame *start, usec_t deadline) {
    size_t others = channel_count;

    start_channel(link, start);
    while (channel_count > others) {
        Channel *channel = &channels[others];
        struct pollfd own[CHANNEL_POLL_COUNT];
        usec_t current = now(CLOCK_MONOTONIC);

        prepare_poll(channel, own);
        if (current < deadline && poll(own, COUNT_OF(own), (int)howmany(deadline - current, MSEC)) > 0)
            dispatch(link, channel, own);
        else
            abandon(link, channel);
    }
}
