/* The table of kept shells, and the beginning and end of a call. shell-keeper.h says how a call is run. */
#include "kept-shell.h"

#include <sys/queue.h>

#include "account.h"
#include "call-packet.h"
#include "cgroup-processes.h"
#include "child.h"
#include "file.h"
#include "link-features.h"
#include "process.h"
#include "shell-keeper.h"
#include "shell-processes.h"
#include "text.h"
#include "wait-for.h"

/* What is known of the running call. */
typedef struct CallState {
    bool running;
    bool found_shell;  /* The shell was there before this call. */
    bool interrupted;  /* Nothing that it has started may outlive it. */
    int ending_signal; /* The signal that cut its text short, or 0. */
    char *folder;      /* The folder that it asked for, or NULL. */
} CallState;

struct Shell {
    LIST_ENTRY(Shell) entry;
    char name[NAME_LENGTH_MAX + 1];
    uid_t uid;
    ShellProcesses processes;
    bool needs_seed;
    bool killed;
    CallState call;
};

static LIST_HEAD(, Shell) shells;

static Shell *find_shell(const char *name) {
    Shell *shell;

    LIST_FOREACH (shell, &shells, entry)
        if (str_equal(shell->name, name))
            return shell;
    return NULL;
}

/* Returns the result of waitid() for bash. */
static siginfo_t free_shell(Shell *shell) {
    siginfo_t info = shell_processes_end(&shell->processes);

    LIST_REMOVE(shell, entry);
    free(shell->call.folder);
    free(shell);
    return info;
}

static int start_shell(const char *name, uid_t uid, const Frame *start, Shell **ret) {
    Shell *shell = calloc(1, sizeof *shell);
    if (!shell)
        return -ENOMEM;
    snprintf(shell->name, sizeof shell->name, "%s", name);
    shell->uid = uid;
    LIST_INSERT_HEAD(&shells, shell, entry);

    int r = shell_processes_start(&shell->processes, start);
    if (r < 0) {
        (void)free_shell(shell);
        return r;
    }
    *ret = shell;
    return 0;
}

/* Returns NULL if there is no such shell, or if it has died since its last call. */
static Shell *find_living_shell(const char *name) {
    Shell *shell = find_shell(name);

    if (!shell || shell->call.running || shell_processes_are_alive(&shell->processes))
        return shell;
    (void)free_shell(shell);
    return NULL;
}

static int check_can_take_call(const Shell *shell, const Account *account, Error *error) {
    if (shell->call.running)
        return -EBUSY;
    if (shell->uid == account->uid)
        return 0;
    error_set(error, EPERM,
              "the shell %s runs as the user %u, and this call is for %s; name the shell's user, or use "
              "another shell",
              shell->name, shell->uid, account->name);
    return error_reason(error, EPERM, "other_user");
}

/* Returns the descriptor that shell_call() does. */
static int send_call(Shell *shell, const Frame *start, const int streams[static STDIO_COUNT]) {
    ON_EXIT(fields_done) Fields fields = {0};

    /* bash opens the streams by their paths, so its user must own them. */
    for (int i = 0; i < STDIO_COUNT; i++)
        if (fchown(streams[i], shell->uid, (gid_t)-1) < 0)
            return -errno;
    auto_close int end_fd = fcntl(shell->processes.control, F_DUPFD_CLOEXEC, STDIO_COUNT);
    if (end_fd < 0)
        return -errno;

    fields_add_number(&fields, "pid", (uint64_t)shell->processes.bash.pid);
    if (shell->needs_seed)
        fields_add_number(&fields, "reseed", 1);
    int r = call_packet_send(shell->processes.control, streams, STDIO_COUNT, &fields, start);
    /* A keeper that has gone already is found by shell_finish_call(), which can say why. */
    if (r < 0 && r != -EPIPE)
        return r;
    return take_fd(&end_fd);
}

int shell_call(const Frame *start, const int streams[static STREAM_COUNT], Shell **ret, Error *error) {
    const char *name = frame_field(start, "shell", NULL), *folder = frame_field(start, "call_cwd", NULL);
    Account account;

    int r = account_find(frame_field(start, "user", NULL) ?: "", &account, error);
    if (r < 0)
        return r;
    Shell *shell = find_living_shell(name);
    bool found_shell = shell != NULL;
    if (found_shell)
        r = check_can_take_call(shell, &account, error);
    else
        r = start_shell(name, account.uid, start, &shell);
    if (r < 0)
        return r;

    int end_fd = send_call(shell, start, streams);
    if (end_fd < 0) {
        if (!found_shell)
            (void)free_shell(shell);
        return end_fd;
    }
    shell->needs_seed = false;
    shell->call = (CallState){.running = true, .found_shell = found_shell};
    shell->call.folder = folder ? strdup(folder) : NULL;
    *ret = shell;
    return end_fd;
}

static void add_state(Fields *exit, bool found, bool kept) {
    fields_add_number(exit, "shell_found", found);
    fields_add_number(exit, "shell_kept", kept);
}

void shell_report_unchanged(const char *name, Fields *exit) {
    bool exists = find_living_shell(name) != NULL;

    add_state(exit, exists, exists);
}

static void add_failure_to_start(const Shell *shell, Fields *exit) {
    ChildFailure failure;

    if (!child_read_failure(shell->processes.failure_pipe, &failure))
        return;
    if (str_equal(failure.error.reason, "not_found"))
        error_set(&failure.error, failure.code,
                  "a kept shell needs bash, and the sandbox has none in its PATH; use an image that has it");
    child_add_failure(&failure, exit);
}

static void report_death(Shell *shell, Fields *exit) {
    ShellProcess *bash = &shell->processes.bash;

    /* If it is the keeper that has died, bash and its command may still run. */
    bool has_ended = wait_for(bash->pidfd, POLLIN, 0);
    if (!has_ended || shell->call.interrupted)
        cgroup_kill(&bash->cgroup);

    add_failure_to_start(shell, exit);
    fields_add_number(exit, "oom", cgroup_ran_out_of_memory(&bash->cgroup));
    siginfo_t info = free_shell(shell);
    child_add_exit_status(&info, exit);
}

static void add_answer(const Shell *shell, const KeeperAnswer *answer, Fields *exit) {
    if (answer->folder_errno != 0) {
        ChildFailure failure = {0};

        failure.code = error_system(&failure.error, answer->folder_errno & LINK_ERRNO_MAX, "cannot enter %s",
                                    shell->call.folder ?: "the folder");
        error_reason(&failure.error, failure.code, "bad_directory");
        child_add_failure(&failure, exit);
    } else if (shell->call.ending_signal != 0)
        fields_add_number(exit, "signal", (uint64_t)shell->call.ending_signal);
    else
        fields_add_number(exit, "code", (uint8_t)answer->report.status);
}

void shell_finish_call(Shell *shell, Fields *exit) {
    ShellProcess *bash = &shell->processes.bash;
    KeeperAnswer answer;

    cgroup_add_usage(&bash->cgroup, exit);
    ssize_t n = read(shell->processes.control, &answer, sizeof answer);
    bool has_answered = n == sizeof answer;
    bool is_kept = has_answered && answer.report.is_usable && !shell->killed;
    add_state(exit, shell->call.found_shell, is_kept);
    if (!has_answered) {
        report_death(shell, exit);
        return;
    }

    add_answer(shell, &answer, exit);
    /* bash may have been in the middle of starting a pipeline when it was interrupted. */
    if (shell->call.interrupted)
        shell_processes_kill_leftovers(&shell->processes);
    if (!is_kept) {
        (void)free_shell(shell);
        return;
    }
    shell_processes_end_call(&shell->processes);
    free(shell->call.folder);
    shell->call = (CallState){0};
}

pid_t shell_pid(const Shell *shell) {
    return shell->processes.bash.pid;
}

void shell_interrupt(Shell *shell) {
    shell->call.interrupted = true;
    (void)shell_processes_signal_call(&shell->processes, SIGKILL, true);
}

void shell_kill(Shell *shell) {
    shell->killed = true;
    shell_processes_kill(&shell->processes);
}

/* These are the signals that are sent to end a program. Any other has a meaning of its own. */
static bool asks_to_end(int signal) {
    return signal == SIGHUP || signal == SIGINT || signal == SIGQUIT || signal == SIGKILL ||
           signal == SIGTERM;
}

void shell_signal(Shell *shell, int signal, bool main_only) {
    if (main_only) {
        (void)process_signal(shell->processes.bash.pidfd, signal);
        return;
    }
    /* An interrupt needs no such care, because the supervisor repeats it. */
    shell_processes_await_rest(&shell->processes);
    if (shell_processes_signal_call(&shell->processes, signal, asks_to_end(signal)))
        shell->call.ending_signal = signal;
}

void shell_close(const char *name) {
    Shell *shell = find_shell(name);

    if (!shell)
        return;
    shell_kill(shell);
    shell_processes_kill_jobs(&shell->processes);
    /* A running call's channel still points to the shell, and frees it when the call has ended. */
    if (!shell->call.running)
        (void)free_shell(shell);
}

void shells_reseed(void) {
    Shell *shell;

    LIST_FOREACH (shell, &shells, entry)
        shell->needs_seed = true;
}

bool shells_will_reseed(pid_t pid) {
    Shell *shell;

    LIST_FOREACH (shell, &shells, entry) {
        if (pid == shell->processes.keeper.pid)
            return true;
        if (pid == shell->processes.bash.pid)
            return !shell->call.running;
    }
    return false;
}
