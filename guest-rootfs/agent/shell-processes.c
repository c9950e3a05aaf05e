/* Starts, interrupts and ends the processes of one kept shell. */
#include "shell-processes.h"

#include <sys/socket.h>
#include <sys/wait.h>

#include "cgroup-processes.h"
#include "child.h"
#include "extra-descriptors.h"
#include "file.h"
#include "process.h"
#include "shell-keeper.h"
#include "wait-for.h"

/* How long a signal waits for bash to begin the text. The agent serves nobody meanwhile. */
#define BEGIN_TIMEOUT (3 * SECOND)
/* How long it then waits for bash to rest, which a loop of builtins never does. */
#define REST_TIMEOUT SECOND
#define CHECK_INTERVAL (10 * MSEC)
#define STATUS_SIZE_MAX (16 * KIB)

/* The command line of bash, as /proc/PID/cmdline shows it. */
static const char bash_command[] = "bash\0--norc\0--noprofile\0--noediting\0+m\0-i";

static void copy_fields(Fields *to, const Frame *from, const char *key) {
    const char *value = NULL;

    while ((value = frame_field(from, key, value)))
        fields_add(to, key, value);
}

static int start_bash(ShellProcesses *shell, const Frame *call, int input, int output) {
    ON_EXIT(fields_done) Fields start = {0};
    int ends[2];

    for (const char *word = bash_command; word < bash_command + sizeof bash_command; word += strlen(word) + 1)
        fields_add(&start, "arg", word);
    copy_fields(&start, call, "env");
    copy_fields(&start, call, "user");
    copy_fields(&start, call, "cwd");
    if (start.failed)
        return -ENOMEM;

    int r = cgroup_acquire(CGROUP_WORKLOAD, &shell->bash.cgroup);
    if (r < 0)
        return r;
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return -errno;
    shell->failure_pipe = ends[0];
    auto_close int childs_end = ends[1];

    Frame frame = fields_as_frame(&start);
    int stdio[STDIO_COUNT] = {input, output, output};
    r = child_start(&frame, stdio, childs_end, NULL, &shell->bash.cgroup, &shell->bash.pidfd);
    if (r < 0)
        return r;
    shell->bash.pid = r;
    return 0;
}

/* Runs in the child. */
static int install_keeper_fds(void *userdata) {
    return extra_descriptors_place(userdata, KEEPER_FD_COUNT);
}

static int start_keeper(ShellProcesses *shell, const Frame *call, int bash_input, int bash_output) {
    ON_EXIT(fields_done) Fields start = {0};
    int ends[2];

    /* No other path reaches the agent's program, which is in the initramfs. */
    fields_add(&start, "arg", "/proc/self/exe");
    fields_add(&start, "arg", KEEPER_ARGUMENT);
    fields_add(&start, "cwd", "/");
    copy_fields(&start, call, "user");

    int r = cgroup_acquire(CGROUP_WORKLOAD, &shell->keeper.cgroup);
    if (r < 0)
        return r;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    shell->control = ends[0];
    auto_close int childs_end = ends[1];

    int fds[KEEPER_FD_COUNT] = {
        [KEEPER_CONTROL] = childs_end,
        [KEEPER_BASH_INPUT] = bash_input,
        [KEEPER_BASH_OUTPUT] = bash_output,
        [KEEPER_BASH_PIDFD] = shell->bash.pidfd,
    };
    r = child_start_own(&start, install_keeper_fds, fds, &shell->keeper.cgroup, &shell->keeper.pidfd);
    if (r < 0)
        return r;
    shell->keeper.pid = r;
    return 0;
}

static void close_pipe(int (*ends)[2]) {
    fd_close(&(*ends)[0]);
    fd_close(&(*ends)[1]);
}

int shell_processes_start(ShellProcesses *shell, const Frame *start) {
    static const ShellProcess none = {.pidfd = -1, .cgroup.fd = -1};
    ON_EXIT(close_pipe) int input[2] = {-1, -1}, output[2] = {-1, -1};
    struct stat st;

    *shell = (ShellProcesses){.bash = none, .keeper = none, .control = -1, .failure_pipe = -1};
    if (pipe2(input, O_CLOEXEC) < 0 || pipe2(output, O_CLOEXEC) < 0)
        return -errno;
    if (fstat(input[0], &st) < 0)
        return -errno;
    shell->input_inode = st.st_ino;

    int r = start_bash(shell, start, input[0], output[1]);
    if (r < 0)
        return r;
    return start_keeper(shell, start, input[1], output[0]);
}

static siginfo_t end_process(ShellProcess *process) {
    siginfo_t info = {0};

    if (process->pidfd >= 0 && process_signal(process->pidfd, SIGKILL) >= 0)
        (void)waitid(P_PIDFD, (id_t)process->pidfd, &info, WEXITED);
    fd_close(&process->pidfd);
    cgroup_release(&process->cgroup);
    return info;
}

siginfo_t shell_processes_end(ShellProcesses *shell) {
    siginfo_t info = end_process(&shell->bash);

    (void)end_process(&shell->keeper);
    fd_close(&shell->control);
    fd_close(&shell->failure_pipe);
    for (size_t i = 0; i < shell->job_count; i++)
        cgroup_release(&shell->jobs[i]);
    shell->job_count = 0;
    return info;
}

bool shell_processes_are_alive(const ShellProcesses *shell) {
    struct pollfd fds[] = {{shell->bash.pidfd, POLLIN, 0}, {shell->keeper.pidfd, POLLIN, 0}};

    return poll(fds, COUNT_OF(fds), 0) <= 0;
}

/* While the text runs, the call's input has taken the place of bash's own. */
static bool is_within_text(const ShellProcesses *shell) {
    struct stat st;
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/fd/0", shell->bash.pid);
    if (stat(path, &st) < 0)
        return true;
    return !S_ISFIFO(st.st_mode) || st.st_ino != shell->input_inode;
}

/* Whether the process is the shell or a fork of it, and has not executed another program. */
static bool is_bash(pid_t pid) {
    auto_free char *command = NULL;
    size_t size = 0;
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/cmdline", pid);
    if (file_read(AT_FDCWD, path, sizeof bash_command, &command, &size) < 0)
        return false;
    return size == sizeof bash_command && memcmp(command, bash_command, size) == 0;
}

static bool is_busy_bash(pid_t pid) {
    auto_free char *status = NULL;
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/status", pid);
    if (!is_bash(pid) || file_read(AT_FDCWD, path, STATUS_SIZE_MAX, &status, NULL) < 0)
        return false;
    return strstr(status, "\nState:\tR") || strstr(status, "\nState:\tD");
}

/* Before the agent's child has executed bash, the failure pipe is still open. */
static bool has_begun_text(const ShellProcesses *shell) {
    return wait_for(shell->failure_pipe, POLLIN | POLLHUP, 0) && is_within_text(shell);
}

void shell_processes_await_rest(const ShellProcesses *shell) {
    usec_t current = now(CLOCK_MONOTONIC), deadline = current + BEGIN_TIMEOUT;

    for (; current < deadline; current = now(CLOCK_MONOTONIC)) {
        if (has_begun_text(shell)) {
            if (!cgroup_has_process(&shell->bash.cgroup, is_busy_bash))
                return;
            deadline = MIN(deadline, current + REST_TIMEOUT);
        }
        if (wait_for(shell->control, POLLIN, CHECK_INTERVAL))
            return;
    }
}

/* Holds the cgroup, at a moment when bash runs the text if there is one. SIGINT at any other time would make
 * bash drop a part of the keeper's lines. Returns whether the text runs. */
static bool hold_within_text(const ShellProcesses *shell) {
    usec_t deadline = now(CLOCK_MONOTONIC) + BEGIN_TIMEOUT;
    bool gives_up = false;

    for (;;) {
        cgroup_hold(&shell->bash.cgroup);
        if (has_begun_text(shell))
            return true;
        if (gives_up)
            return false;
        cgroup_let_go(&shell->bash.cgroup);

        bool call_has_ended = wait_for(shell->control, POLLIN, CHECK_INTERVAL);
        gives_up = call_has_ended || now(CLOCK_MONOTONIC) >= deadline;
    }
}

bool shell_processes_signal_call(ShellProcesses *shell, int signal, bool stops_text) {
    const ShellProcess *bash = &shell->bash;
    bool within_text = hold_within_text(shell);
    bool stopped = false;

    /* With `exec`, the text may have made the shell's process into another program. */
    if (within_text && !is_bash(bash->pid))
        (void)process_signal(bash->pidfd, signal);
    else if (within_text && stops_text) {
        (void)process_signal(bash->pidfd, SHELL_STOP_SIGNAL);
        /* bash runs no trap between a command substitution and its command. Without this, it would run
         * `rm -r $(killed)/x` with an empty word. */
        (void)process_signal(bash->pidfd, SIGINT);
        (void)process_signal(bash->pidfd, SIGCONT);
        stopped = true;
    }
    cgroup_signal_others(&bash->cgroup, bash->pid, signal);
    cgroup_let_go(&bash->cgroup);
    return stopped;
}

void shell_processes_kill_leftovers(ShellProcesses *shell) {
    cgroup_hold(&shell->bash.cgroup);
    cgroup_signal_others(&shell->bash.cgroup, shell->bash.pid, SIGKILL);
    cgroup_let_go(&shell->bash.cgroup);
}

void shell_processes_kill(ShellProcesses *shell) {
    cgroup_kill(&shell->bash.cgroup);
    (void)process_signal(shell->bash.pidfd, SIGKILL);
    (void)process_signal(shell->keeper.pidfd, SIGKILL);
}

void shell_processes_kill_jobs(ShellProcesses *shell) {
    for (size_t i = 0; i < shell->job_count; i++)
        cgroup_kill(&shell->jobs[i]);
}

/* Forgets the jobs that have ended, and then the oldest if there is still no room. */
static void make_room_for_job(ShellProcesses *shell) {
    size_t kept = 0;

    for (size_t i = 0; i < shell->job_count; i++) {
        if (cgroup_has_others(&shell->jobs[i], 0))
            shell->jobs[kept++] = shell->jobs[i];
        else
            cgroup_release(&shell->jobs[i]);
    }
    if (kept == JOB_CGROUPS_MAX) {
        cgroup_release(&shell->jobs[0]);
        kept--;
        memmove(shell->jobs, shell->jobs + 1, kept * sizeof shell->jobs[0]);
    }
    shell->job_count = kept;
}

void shell_processes_end_call(ShellProcesses *shell) {
    ON_EXIT(cgroup_release) Cgroup spare = {.fd = -1};
    ShellProcess *bash = &shell->bash;

    bool has_jobs = cgroup_has_others(&bash->cgroup, bash->pid);
    if (!has_jobs && cgroup_peak_is_small(&bash->cgroup))
        return;
    if (cgroup_acquire(CGROUP_WORKLOAD, &spare) < 0 || cgroup_adopt(&spare, bash->pid) < 0)
        return;

    Cgroup old = bash->cgroup;
    bash->cgroup = spare;
    spare.fd = -1;
    if (!has_jobs) {
        cgroup_release(&old);
        return;
    }
    make_room_for_job(shell);
    shell->jobs[shell->job_count++] = old;
}
