/* The agent's side of the Python interpreter, whose own side is python/sbx_interpreter.py.
 *
 * The two talk over a socket pair. A call is one packet with five descriptors: the channel's four streams,
 * and a file of fields that describes the call. The interpreter answers with one byte, which is the exit
 * code. */
#include "interpreter.h"

#include <sys/socket.h>
#include <sys/wait.h>

#include "account.h"
#include "call-packet.h"
#include "cgroup-processes.h"
#include "child.h"
#include "file.h"
#include "process.h"
#include "reseed.h"
#include "wait-for.h"

/* The interpreter finds its end of the socket pair at this number. */
#define CONTROL_FD 3

static struct {
    pid_t pid;
    int pidfd;
    int control;
    Cgroup cgroup;
    bool used; /* It has had a call, so it may hold variables, and it has given up root. */
    uid_t uid; /* The user that it became at its first call. */
    /* An interpreter that was in use has ended, and no EXIT frame has reported that yet. */
    bool variables_lost;
} python = {.pidfd = -1, .control = -1, .cgroup.fd = -1};

/* Runs in the child. */
static int prepare_interpreter(void *userdata) {
    const int *control = userdata;

    /* An unused interpreter holds nothing of value, so let the OOM killer take it first. The interpreter
     * resets this at its first call. */
    (void)file_write(AT_FDCWD, "/proc/self/oom_score_adj", "1000");

    if (dup2(*control, CONTROL_FD) < 0)
        return -errno;
    /* dup2() leaves close-on-exec set if the descriptor has that number already. */
    return posix_result(fcntl(CONTROL_FD, F_SETFD, 0));
}

/* With `preload_as`, the interpreter first loads its libraries with that user's rights. */
static int start_interpreter(const Account *preload_as) {
    ON_EXIT(fields_done) Fields start = {0};
    int ends[2];

    fields_add(&start, "arg", "python3");
    fields_add(&start, "arg", PYTHON_DIR "/sbx_interpreter.py");
    fields_add(&start, "env", "MPLBACKEND=Agg");
    fields_add(&start, "cwd", "/");
    fields_add(&start, "user", "0");
    if (preload_as) {
        char home[sizeof "HOME=" + sizeof preload_as->home];

        snprintf(home, sizeof home, "HOME=%s", preload_as->home);
        fields_add(&start, "env", home);
        fields_add_number(&start, "arg", preload_as->uid);
    }

    int r = cgroup_acquire(CGROUP_WORKLOAD, &python.cgroup);
    if (r < 0)
        return r;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    python.control = ends[0];
    auto_close int childs_end = ends[1];

    int pid = child_start_own(&start, prepare_interpreter, &childs_end, &python.cgroup, &python.pidfd);
    if (pid < 0)
        return pid;
    python.pid = pid;
    return 0;
}

void interpreter_kill(void) {
    cgroup_kill(&python.cgroup);
    /* Signal the process too, because code that runs as root can leave its cgroup. */
    (void)process_signal(python.pidfd, SIGKILL);
}

/* Ends the interpreter, if there is one, and frees what belongs to it. Returns the result of waitid(), which
 * says how the interpreter ended if it had already done so by itself. */
static siginfo_t stop_interpreter(void) {
    siginfo_t info = {0};

    cgroup_kill(&python.cgroup);
    if (python.pidfd >= 0) {
        int r = process_signal(python.pidfd, SIGKILL);
        if (r >= 0)
            (void)waitid(P_PIDFD, (id_t)python.pidfd, &info, WEXITED);
    }
    fd_close(&python.pidfd);
    fd_close(&python.control);
    cgroup_release(&python.cgroup);

    if (python.used)
        python.variables_lost = true;
    python.used = false;
    return info;
}

static bool is_running(void) {
    if (python.pidfd < 0)
        return false;
    return !wait_for(python.pidfd, POLLIN, 0);
}

static bool is_installed(void) {
    if (access("/usr/bin/python3", X_OK) == 0)
        return true;
    return access("/usr/local/bin/python3", X_OK) == 0;
}

/* The interpreter sends one byte when it has loaded its libraries. */
static bool start_and_preload(const Account *user, usec_t timeout) {
    char ready;

    if (start_interpreter(user) < 0)
        return false;
    if (!wait_for(python.control, POLLIN, timeout))
        return false;
    return read(python.control, &ready, 1) == 1;
}

int interpreter_warm(usec_t timeout, Error *error) {
    Account user;

    if (!is_installed())
        return 0;
    if (account_find("user", &user, &(Error){0}) < 0)
        return 0;
    if (start_and_preload(&user, timeout))
        return 0;

    bool out_of_memory = cgroup_ran_out_of_memory(&python.cgroup);
    (void)stop_interpreter();
    if (out_of_memory)
        return error_set(error, ENOMEM, "it does not fit in the guest's memory");
    return error_set(error, EIO, "it did not get ready in time");
}

void interpreter_reseed_if_unused(usec_t timeout) {
    if (!python.used && is_running())
        reseed_one(python.pid, timeout);
}

/* The interpreter needs the account's fields as well as those of the START frame. */
static int send_call(const Frame *call, const Account *account, const int streams[static STREAM_COUNT]) {
    ON_EXIT(fields_done) Fields fields = {0};
    gid_t groups[ACCOUNT_GROUPS_MAX];
    size_t group_count = account_groups(account, groups);

    fields_add_number(&fields, "uid", account->uid);
    for (size_t i = 0; i < group_count; i++)
        fields_add_number(&fields, "group", groups[i]);
    account_add_environment(account, &fields);
    return call_packet_send(python.control, streams, STREAM_COUNT, &fields, call);
}

static int ensure_running_for(const Account *account, Error *error) {
    /* An interpreter cannot change its user twice, and a clone may have another user than its snapshot had.
     */
    bool is_other_users = python.used && python.uid != account->uid;
    if (!is_other_users && is_running())
        return 0;

    if (!is_installed()) {
        error_set(error, ENOENT, "the sandbox has no python3; use --image python");
        return error_reason(error, ENOENT, "not_found");
    }
    (void)stop_interpreter();
    return start_interpreter(NULL);
}

int interpreter_call(const Frame *call, const int streams[static STREAM_COUNT], Error *error) {
    Account account;

    int r = account_find(frame_field(call, "user", NULL) ?: "", &account, error);
    if (r < 0)
        return r;
    r = ensure_running_for(&account, error);
    if (r < 0)
        return r;

    cgroup_mark_usage(&python.cgroup);
    r = send_call(call, &account, streams);
    if (r < 0)
        return r;

    python.used = true;
    python.uid = account.uid;
    return posix_result(fcntl(python.control, F_DUPFD_CLOEXEC, STDIO_COUNT));
}

void interpreter_interrupt(void) {
    /* Signal the process group, so that what the code has started is interrupted too. */
    if (python.pidfd >= 0)
        (void)kill(-python.pid, SIGINT);
}

void interpreter_signal(int signal, bool main_only) {
    if (main_only)
        (void)process_signal(python.pidfd, signal);
    else
        cgroup_signal_all(&python.cgroup, python.pid, python.pidfd, signal);
}

pid_t interpreter_pid(void) {
    return python.pid;
}

static void report_death(Fields *exit) {
    /* The socket closes a moment before the process ends. Wait, so that the kill below does not hide the
     * cause. */
    (void)wait_for(python.pidfd, POLLIN, SECOND);
    bool out_of_memory = cgroup_ran_out_of_memory(&python.cgroup);
    siginfo_t info = stop_interpreter();

    child_add_exit_status(&info, exit);
    fields_add_number(exit, "oom", out_of_memory);
    fields_add_number(exit, "lost", 1);
}

void interpreter_finish_call(Fields *exit) {
    uint8_t code;

    cgroup_add_usage(&python.cgroup, exit);
    fields_add_number(exit, "lost_before", python.variables_lost);
    if (read(python.control, &code, 1) == 1)
        fields_add_number(exit, "code", code);
    else
        report_death(exit);
    python.variables_lost = false;
}
