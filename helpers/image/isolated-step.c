/* Runs a function in a child that has its own mount and PID namespaces. */
#include "isolated-step.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/pidfd.h>
#include <sys/signalfd.h>

#include "format.h"
#include "process.h"
#include "shared-memory.h"

#define STEP_TIMEOUT (4 * HOUR)
#define CHECK_INTERVAL (50 * MSEC)
/* Checking a large tree is slow. After each check, the parent rests for this many times as long as it took.
 */
#define CHECK_REST_FACTOR 4

#define CANNOT_CREATE_NAMESPACES "cannot create namespaces, which takes root with CAP_SYS_ADMIN"

/* The child reports through this structure, which is in memory that it shares with the parent. */
typedef struct StepResult {
    int code;
    Error error;
} StepResult;

typedef struct IsolatedStep {
    IsolatedFunction function;
    IsolatedFunction check; /* May be NULL. */
    const void *userdata;
    int parent; /* A pidfd of the parent. */
    StepResult *result;
} IsolatedStep;

/* The root of a chroot need not be a mount point, and the mount that it lies on may be shared. Joining the
 * current mount namespace again moves this process to that namespace's true root, from where every mount can
 * be reached. The process then returns to its chroot. */
static int make_mounts_private_from_chroot(void) {
    auto_close int root = open("/", O_PATH | O_CLOEXEC);
    if (root < 0)
        return -errno;
    auto_close int here = open(".", O_PATH | O_CLOEXEC);
    if (here < 0)
        return -errno;
    auto_close int self = pidfd_open(getpid(), 0);
    if (self < 0)
        return -errno;

    if (setns(self, CLONE_NEWNS) < 0)
        return -errno;
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return -errno;

    if (fchdir(root) < 0)
        return -errno;
    if (chroot(".") < 0)
        return -errno;
    return posix_result(fchdir(here));
}

/* Keeps the child's mounts from propagating to the host. */
static int make_mounts_private(void) {
    int r = posix_result(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
    if (r == -EINVAL)
        return make_mounts_private_from_chroot();
    return r;
}

static int set_up_and_run(const IsolatedStep *step, Error *error) {
    sigset_t none;

    /* The parent may have died before this process asked to die with it. */
    if (poll(&(struct pollfd){.fd = step->parent, .events = POLLIN}, 1, 0) != 0)
        return error_set(error, ECANCELED, "the build was killed");
    sigemptyset(&none);
    if (sigprocmask(SIG_SETMASK, &none, NULL) < 0)
        return error_system(error, errno, "cannot set up the build's process");

    if (unshare(CLONE_NEWNS) < 0)
        return error_system(error, errno, CANNOT_CREATE_NAMESPACES);
    int r = make_mounts_private();
    if (r < 0)
        return error_system(error, r, "cannot make the build's mounts private");
    return step->function(step->userdata, error);
}

static int child_main(void *userdata) {
    const IsolatedStep *step = userdata;

    step->result->code = set_up_and_run(step, &step->result->error);
    return EXIT_SUCCESS;
}

/* Once the first process of a PID namespace can be reaped, the kernel has killed all the others. Returns as
 * process_wait() does. */
static int kill_and_reap(pid_t pid) {
    (void)kill(pid, SIGKILL);
    return process_wait(pid);
}

/* Starts the child as the first process of a new PID namespace, and returns its pid. */
static int start_child(IsolatedStep *step, Error *error) {
    /* This does not move the calling process. It chooses the namespace in which its children are born. */
    if (unshare(CLONE_NEWPID) < 0)
        return error_system(error, errno, CANNOT_CREATE_NAMESPACES);
    int pid = process_spawn(&(Spawn){.function = child_main, .userdata = step, .dies_with_parent = true});

    /* Later children must be born in this process's own namespace again. */
    int r = posix_result(setns(step->parent, CLONE_NEWPID));
    if (pid < 0)
        return error_system(error, pid, "cannot start the build's process");
    if (r < 0) {
        (void)kill_and_reap(pid);
        return error_system(error, r, CANNOT_CREATE_NAMESPACES);
    }
    return pid;
}

/* Waits until one of the descriptors is readable, and runs the step's check in the meantime. */
static int poll_and_check(const IsolatedStep *step, struct pollfd *fds, size_t count, Error *error) {
    usec_t deadline = now(CLOCK_MONOTONIC) + STEP_TIMEOUT;
    usec_t timeout = step->check ? CHECK_INTERVAL : STEP_TIMEOUT;

    for (;;) {
        int ready = poll(fds, count, (int)(timeout / MSEC));
        if (ready < 0)
            return error_system(error, errno, "cannot wait for the build");
        if (ready > 0)
            return 0;

        usec_t check_start = now(CLOCK_MONOTONIC);
        if (!step->check || check_start >= deadline)
            return error_set(error, ETIMEDOUT, "the build took longer than its limit of %s",
                             format_time(STEP_TIMEOUT).text);
        int r = step->check(step->userdata, error);
        if (r < 0)
            return r;
        usec_t check_duration = now(CLOCK_MONOTONIC) - check_start;
        timeout = CHECK_INTERVAL + check_duration * CHECK_REST_FACTOR;
    }
}

/* Returns 0 once the child has exited, and an error if it has to be killed. */
static int wait_for_child(const IsolatedStep *step, pid_t pid, const sigset_t *stop_signals, Error *error) {
    struct signalfd_siginfo info;

    auto_close int child = pidfd_open(pid, 0);
    if (child < 0)
        return error_system(error, errno, "cannot wait for the build");
    auto_close int signals = signalfd(-1, stop_signals, SFD_CLOEXEC | SFD_NONBLOCK);
    if (signals < 0)
        return error_system(error, errno, "cannot wait for the build");

    struct pollfd fds[] = {{.fd = child, .events = POLLIN}, {.fd = signals, .events = POLLIN}};
    int r = poll_and_check(step, fds, COUNT_OF(fds), error);
    if (r < 0)
        return r;
    /* Reading the signal consumes it. It would otherwise kill this process before the draft is removed. */
    if (read(signals, &info, sizeof info) > 0)
        return error_set(error, ECANCELED, "the build was interrupted");
    return 0;
}

static int run_child(IsolatedStep *step, const sigset_t *stop_signals, Error *error) {
    const StepResult *result = step->result;

    int pid = start_child(step, error);
    if (pid < 0)
        return pid;
    int r = wait_for_child(step, pid, stop_signals, error);
    int exit_code = kill_and_reap(pid);
    if (r < 0)
        return r;
    if (exit_code != 0)
        return error_set(error, EIO, "the build's process was killed");

    if (result->code >= 0)
        return 0;
    /* Limit the length, because a child that was taken over may not have ended its message with a NUL. */
    return error_set(error, result->code, "%.*s", (int)sizeof result->error.message - 1,
                     result->error.message);
}

int isolated_step_run_checked(IsolatedFunction step, IsolatedFunction check, const void *userdata,
                              Error *error) {
    sigset_t stop_signals, old_mask;

    auto_close int self = pidfd_open(getpid(), 0);
    if (self < 0)
        return error_system(error, errno, "cannot start the build's process");
    StepResult *result = shared_memory_new(sizeof *result);
    if (!result)
        return error_oom(error);
    IsolatedStep isolated = {
        .function = step,
        .check = check,
        .userdata = userdata,
        .parent = self,
        .result = result,
    };

    sigemptyset(&stop_signals);
    sigaddset(&stop_signals, SIGINT);
    sigaddset(&stop_signals, SIGTERM);
    sigaddset(&stop_signals, SIGHUP);
    (void)sigprocmask(SIG_BLOCK, &stop_signals, &old_mask);
    int r = run_child(&isolated, &stop_signals, error);
    (void)sigprocmask(SIG_SETMASK, &old_mask, NULL);

    shared_memory_free(result, sizeof *result);
    return r;
}

int isolated_step_run(IsolatedFunction step, const void *userdata, Error *error) {
    return isolated_step_run_checked(step, NULL, userdata, error);
}
