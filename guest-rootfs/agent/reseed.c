/* Makes the processes of a frozen workload replace their random state, and lists those that cannot.
 *
 * The agent sends each process of Python or Node.js SIGURG, and moves it to a cgroup that is not frozen. Its
 * signal handler (python/hook.py, node/reseed-addon.c) reseeds it, and reports on a socket. The agent then
 * freezes the process and moves it back. SIGURG is ignored by default, so it does no harm to a process that
 * has no handler. bash stays frozen, and is left to reseed-bash.c. */
#include "reseed.h"

#include <limits.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "cgroup.h"
#include "file.h"
#include "format.h"
#include "interpreter.h"
#include "kept-shell.h"
#include "reseed-bash.h"
#include "text.h"
#include "wait-for.h"

#define PROCESSES_MAX 1024
#define STALE_NAMED_MAX 64
#define PROC_FILE_MAX (16 * KIB)
#define FREEZE_TIMEOUT (5 * SECOND)
#define VERDICT_TIMEOUT (5 * SECOND)
#define REMINDER_INTERVAL SECOND
/* A handler sends this byte after a success. */
#define VERDICT_RESEEDED '+'

typedef struct Process {
    pid_t pid;
    bool thawed;
    Cgroup thawed_cgroup;
    char home_cgroup[128]; /* The path of the cgroup that it came from. */
} Process;

/* One pass over a set of processes. */
typedef struct Round {
    Process processes[PROCESSES_MAX];
    size_t process_count;
    size_t thawed_count;
    uint64_t stale_count;
    BashSeedPlace bash;
    Fields *reply;
} Round;

/* It is too large for the stack. */
static Round the_round;

/* Returns NULL if the process has gone. */
static char *read_proc_file(pid_t pid, const char *name) {
    char *text = NULL;
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    if (file_read(AT_FDCWD, path, PROC_FILE_MAX, &text, NULL) < 0)
        return NULL;
    return text;
}

static void report_stale(Round *round, pid_t pid) {
    char line[64];

    auto_free char *name = read_proc_file(pid, "comm");
    if (!name)
        return;

    round->stale_count++;
    if (round->stale_count > STALE_NAMED_MAX)
        return;
    snprintf(line, sizeof line, "%d %s", pid, text_trim(name));
    fields_add(round->reply, "stale", line);
}

/* `status` is the text of /proc/PID/status. */
static bool catches_signal(const char *status, int signal) {
    static const char key[] = "\nSigCgt:";

    const char *line = strstr(status, key);
    if (!line)
        return false;
    uint64_t mask = strtoull(line + strlen(key), NULL, 16);
    return (mask & UINT64_C(1) << (signal - 1)) != 0;
}

static bool runs_python(pid_t pid) {
    char program[PATH_MAX] = "";
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/exe", pid);
    if (readlink(path, program, sizeof program - 1) <= 0)
        return false;
    return text_after(basename(program), "python") != NULL;
}

/* A Node.js that has not loaded the add-on may catch SIGURG for its program. */
static bool has_reseeder_thread(pid_t pid) {
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/task", pid);
    auto_closedir DIR *threads = dir_stream(AT_FDCWD, path);
    DIR_EACH (thread, threads) {
        snprintf(path, sizeof path, "task/%s/comm", thread->d_name);
        auto_free char *name = read_proc_file(pid, path);
        if (name && str_equal(name, RESEEDER_THREAD_NAME "\n"))
            return true;
    }
    return false;
}

/* The keepers of shells and of contexts run the agent's program, which holds no random state. */
static bool runs_agents_program(pid_t pid) {
    return process_runs_program(pid, "/proc/self/exe");
}

static bool can_be_reseeded(pid_t pid, const char *status) {
    if (!catches_signal(status, SIGURG))
        return false;
    /* A stopped process would not run its handler. */
    if (strstr(status, "\nState:\tT"))
        return false;
    /* Other programs use SIGURG for their own purposes. */
    return runs_python(pid) || has_reseeder_thread(pid);
}

/* If the process is a live part of the workload, this reseeds it, adds it to the round or reports it as
 * stale.
 */
static void add_process(Round *round, pid_t pid) {
    auto_free char *membership = read_proc_file(pid, "cgroup");
    if (!membership)
        return;
    const char *below_workload = text_after(text_trim(membership), "0::" WORKLOAD_CGROUP_NAME);
    if (!below_workload || shells_will_reseed(pid))
        return;

    auto_free char *status = read_proc_file(pid, "status");
    if (!status || strstr(status, "\nState:\tZ"))
        return;
    if (runs_agents_program(pid) || bash_reseed(&round->bash, pid))
        return;
    if (round->process_count == PROCESSES_MAX || !can_be_reseeded(pid, status)) {
        report_stale(round, pid);
        return;
    }

    Process *process = &round->processes[round->process_count++];
    *process = (Process){.pid = pid, .thawed_cgroup.fd = -1};
    snprintf(process->home_cgroup, sizeof process->home_cgroup, WORKLOAD_CGROUP "%s", below_workload);
}

static int move_to_cgroup(const char *pid, int cgroup) {
    return file_write(cgroup, "cgroup.procs", pid);
}

static int signal_and_thaw(Process *process) {
    /* Signal the main thread, which is the only one in which Python runs handlers. */
    if (tgkill(process->pid, process->pid, SIGURG) < 0)
        return -errno;

    int r = cgroup_acquire(CGROUP_THAWED, &process->thawed_cgroup);
    if (r < 0)
        return r;
    return move_to_cgroup(format_count((uint64_t)process->pid).text, process->thawed_cgroup.fd);
}

static void thaw_process(Round *round, Process *process) {
    int r = signal_and_thaw(process);
    if (r < 0) {
        cgroup_release(&process->thawed_cgroup);
        report_stale(round, process->pid);
        return;
    }
    process->thawed = true;
    round->thawed_count++;
}

/* This moves everything in the cgroup, because the process's other threads may have started children. */
static void move_home(const Process *process) {
    auto_close int home = dir_open(AT_FDCWD, process->home_cgroup);
    auto_free char *pids = NULL;

    if (file_read(process->thawed_cgroup.fd, "cgroup.procs", MIB, &pids, NULL) < 0)
        return;

    char *rest = pids;
    const char *pid;
    while ((pid = strtok_r(NULL, "\n", &rest)))
        (void)move_to_cgroup(pid, home);
}

static void freeze_process(Round *round, Process *process, bool reseeded) {
    /* Freeze first, so that nothing can fork while the processes are moved. */
    (void)cgroup_freeze(&process->thawed_cgroup, now(CLOCK_MONOTONIC) + FREEZE_TIMEOUT);
    move_home(process);
    cgroup_release(&process->thawed_cgroup);

    process->thawed = false;
    round->thawed_count--;
    if (!reseeded)
        report_stale(round, process->pid);
}

static Process *find_thawed(Round *round, pid_t pid) {
    for (size_t i = 0; i < round->process_count; i++)
        if (round->processes[i].thawed && round->processes[i].pid == pid)
            return &round->processes[i];
    return NULL;
}

static bool peer_reports_success(int fd) {
    char verdict;

    if (!wait_for(fd, POLLIN, VERDICT_TIMEOUT))
        return false;
    if (read(fd, &verdict, 1) != 1)
        return false;
    return verdict == VERDICT_RESEEDED;
}

/* The handler waits until the connection closes. That happens only after its process is frozen again, so the
 * process's main thread runs none of the workload's code meanwhile. */
static void accept_report(Round *round, int listener) {
    struct ucred peer;
    socklen_t size = sizeof peer;

    auto_close int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0)
        return;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return;

    Process *process = find_thawed(round, peer.pid);
    if (!process)
        return;
    bool reseeded = peer_reports_success(fd);
    freeze_process(round, process, reseeded);
}

/* If the signal arrives just before Python enters a blocking call, Python notes it and then sleeps without
 * running the handler. Another signal interrupts that call. A process that is not asleep gets none, because
 * it may be in the handler, which would then start again. */
static void remind_sleepers(const Round *round) {
    for (size_t i = 0; i < round->process_count; i++) {
        const Process *process = &round->processes[i];
        if (!process->thawed)
            continue;
        auto_free char *status = read_proc_file(process->pid, "status");
        if (status && strstr(status, "\nState:\tS"))
            (void)tgkill(process->pid, process->pid, SIGURG);
    }
}

static int listen_for_reports(void) {
    struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = RESEED_SOCKET};

    auto_close int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    (void)unlink(RESEED_SOCKET);
    if (bind(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return -errno;
    if (chmod(RESEED_SOCKET, 0666) < 0)
        return -errno;
    if (listen(fd, PROCESSES_MAX) < 0)
        return -errno;
    return take_fd(&fd);
}

static int run_round(Round *round, usec_t timeout) {
    if (round->process_count == 0)
        return 0;

    auto_close int listener = listen_for_reports();
    if (listener < 0)
        return listener;
    for (size_t i = 0; i < round->process_count; i++)
        thaw_process(round, &round->processes[i]);

    usec_t deadline = now(CLOCK_MONOTONIC) + timeout;
    while (round->thawed_count > 0 && now(CLOCK_MONOTONIC) < deadline) {
        usec_t reminder = MIN(deadline, now(CLOCK_MONOTONIC) + REMINDER_INTERVAL);
        if (wait_until(listener, POLLIN, reminder))
            accept_report(round, listener);
        else
            remind_sleepers(round);
    }

    /* A process that is busy in C code has not answered. It still has the signal pending, and handles it
     * before its main thread runs any more Python. */
    for (size_t i = 0; i < round->process_count; i++)
        if (round->processes[i].thawed)
            freeze_process(round, &round->processes[i], false);
    return 0;
}

/* This spares an idle guest a look at each of the kernel's threads. `pid` may be 0. */
static bool workload_has_only(pid_t pid) {
    uint64_t tasks = 0, threads = 0;
    char status[64];

    if (file_read_counter(AT_FDCWD, WORKLOAD_CGROUP "/pids.current", "", &tasks) < 0)
        return false;
    snprintf(status, sizeof status, "/proc/%d/status", pid);
    if (pid > 0 && file_read_counter(AT_FDCWD, status, "Threads:", &threads) < 0)
        return false;
    return tasks == threads;
}

static int add_all_processes(Round *round, pid_t spared) {
    if (workload_has_only(spared))
        return 0;
    auto_closedir DIR *proc = dir_stream(AT_FDCWD, "/proc");
    if (!proc)
        return -errno;

    DIR_EACH (entry, proc) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && pid != spared)
            add_process(round, pid);
    }
    return 0;
}

int reseed_all(usec_t timeout, Fields *reply, Error *error) {
    pid_t unused_interpreter = interpreter_unshare_seed();

    shells_reseed();
    the_round = (Round){.reply = reply};
    int r = add_all_processes(&the_round, unused_interpreter);
    if (r < 0)
        return error_system(error, r, "cannot list the processes");

    r = run_round(&the_round, timeout);
    if (r < 0)
        return error_system(error, r, "cannot listen on " RESEED_SOCKET);
    fields_add_number(reply, "stale_count", the_round.stale_count);
    return 0;
}
