#include "process.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <linux/sched.h>

#include "file.h"

#define OUTPUT_MAX MIB
#define STDIO_DESCRIPTORS 3
#define EXIT_CANNOT_RUN 127

static int clone_into_cgroup(const Spawn *spawn) {
    struct clone_args args = {
        .flags = CLONE_INTO_CGROUP | (spawn->ret_pidfd ? CLONE_PIDFD : 0) | spawn->namespaces,
        .pidfd = (uintptr_t)spawn->ret_pidfd,
        .exit_signal = SIGCHLD,
        .cgroup = (uint64_t)*spawn->cgroup,
    };

    return (int)syscall(SYS_clone3, &args, sizeof args);
}

int process_signal(int pidfd, int signal) {
    return posix_result((int)syscall(SYS_pidfd_send_signal, pidfd, signal, NULL, 0));
}

int process_wait(pid_t pid) {
    int status;
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return -errno;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int process_close_all_except(const int *kept, size_t count) {
    for (int first = STDERR_FILENO + 1;;) {
        int next_kept = INT_MAX;

        for (size_t i = 0; i < count; i++)
            if (kept[i] >= first)
                next_kept = MIN(next_kept, kept[i]);
        if (next_kept > first && close_range((unsigned)first, (unsigned)next_kept - 1, 0) < 0)
            return -errno;
        if (next_kept == INT_MAX)
            return 0;
        first = next_kept + 1;
    }
}

void process_reset_signals(void) {
    sigset_t none;
    sigemptyset(&none);
    (void)sigprocmask(SIG_SETMASK, &none, NULL);
    (void)signal(SIGPIPE, SIG_DFL);
}

static int install_stdio(const int stdio[static STDIO_DESCRIPTORS]) {
    int copies[STDIO_DESCRIPTORS];

    /* Copy them out of the way first: one of them may have a number that another is about to take. */
    for (int i = 0; i < STDIO_DESCRIPTORS; i++) {
        copies[i] = -1;
        if (stdio[i] == STDIO_CLOSED)
            continue;
        copies[i] = fcntl(stdio[i], F_DUPFD_CLOEXEC, STDIO_DESCRIPTORS);
        if (copies[i] < 0)
            return -errno;
    }
    for (int i = 0; i < STDIO_DESCRIPTORS; i++) {
        if (copies[i] < 0)
            close(i);
        else if (dup2(copies[i], i) < 0)
            return -errno;
        fd_close(&copies[i]);
    }
    return 0;
}

/* Returns the child's exit code, unless the child becomes another program. */
static int run_child(const Spawn *spawn) {
    if (spawn->dies_with_parent && prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        return EXIT_CANNOT_RUN;
    if (spawn->stdio && install_stdio(spawn->stdio) < 0)
        return EXIT_CANNOT_RUN;

    if (spawn->function) {
        int code = spawn->function(spawn->userdata);
        if (code != 0 || !spawn->program)
            return code;
    }

    process_reset_signals();
    if (close_range(STDIO_DESCRIPTORS, ~0U, 0) < 0)
        return EXIT_CANNOT_RUN;
    char *const empty[] = {NULL};
    execve(spawn->program, spawn->argv, spawn->environment ?: empty);
    dprintf(STDERR_FILENO, "cannot run %s: %s\n", spawn->program, strerror(errno));
    return EXIT_CANNOT_RUN;
}

int process_spawn(const Spawn *spawn) {
    assert(spawn->function || spawn->program);
    assert(spawn->cgroup || (spawn->namespaces == 0 && !spawn->ret_pidfd));

    int pid = spawn->cgroup ? clone_into_cgroup(spawn) : fork();
    if (pid < 0)
        return -errno;
    if (pid == 0)
        _exit(run_child(spawn));
    return pid;
}

int process_run(char *const *argv, int in, char **ret_output) {
    auto_close int null = -1;
    int ends[2];

    if (in < 0) {
        null = open("/dev/null", O_RDONLY | O_CLOEXEC);
        if (null < 0)
            return -errno;
        in = null;
    }
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    auto_close int from_child = ends[0], to_parent = ends[1];

    int pid = process_spawn(&(Spawn){
        .program = argv[0],
        .argv = argv,
        .environment = environ,
        .stdio = (int[]){in, to_parent, to_parent},
        .dies_with_parent = true,
    });
    if (pid < 0)
        return pid;
    fd_close(&to_parent);

    int r = fd_read_all(from_child, OUTPUT_MAX, ret_output, NULL);
    fd_close(&from_child);
    int code = process_wait(pid);
    return r < 0 ? r : code;
}

static void wake_up(int number) {
    alarm(1);
}

void process_guard_begin(void) {
    static const struct sigaction action = {.sa_handler = wake_up, .sa_flags = SA_RESTART};
    static bool installed;

    if (!installed)
        installed = sigaction(SIGALRM, &action, NULL) == 0;
    alarm(1);
}

void process_guard_end(void) {
    alarm(0);
}
