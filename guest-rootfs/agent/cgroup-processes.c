/* Signals, counts and moves the processes of one cgroup. */
#include "cgroup-processes.h"

#include <signal.h>
#include <sys/mount.h>

#include "file.h"
#include "format.h"
#include "process.h"

/* A process that waits for the disk does not stop at once. The agent serves nobody meanwhile. */
#define HOLD_TIMEOUT SECOND

void cgroup_hold(const Cgroup *cgroup) {
    (void)cgroup_freeze(cgroup, now(CLOCK_MONOTONIC) + HOLD_TIMEOUT);
}

void cgroup_let_go(const Cgroup *cgroup) {
    (void)file_write(cgroup->fd, "cgroup.freeze", "0");
}

/* Returns one pid on each line, or NULL. */
static char *read_pids(const Cgroup *cgroup) {
    char *pids = NULL;

    if (file_read(cgroup->fd, "cgroup.procs", MIB, &pids, NULL) < 0)
        return NULL;
    return pids;
}

/* Returns the next pid in the list that is not `skipped`, or 0 at the end. */
static pid_t next_pid(char **list, pid_t skipped) {
    for (;;) {
        pid_t pid = (pid_t)strtol(*list, list, 10);
        if (pid <= 0)
            return 0;
        if (pid != skipped)
            return pid;
    }
}

void cgroup_signal_others(const Cgroup *cgroup, pid_t spared, int signal) {
    auto_free char *pids = read_pids(cgroup);
    char *rest = pids;
    pid_t pid;

    if (!pids)
        return;
    while ((pid = next_pid(&rest, spared)) > 0)
        (void)kill(pid, signal);
}

void cgroup_signal_all(const Cgroup *cgroup, pid_t pid, int pidfd, int signal) {
    cgroup_hold(cgroup);
    (void)process_signal(pidfd, signal);
    cgroup_signal_others(cgroup, pid, signal);
    cgroup_let_go(cgroup);
}

bool cgroup_has_others(const Cgroup *cgroup, pid_t pid) {
    auto_free char *pids = read_pids(cgroup);
    char *rest = pids;

    if (!pids)
        return true;
    return next_pid(&rest, pid) > 0;
}

bool cgroup_has_process(const Cgroup *cgroup, bool (*test)(pid_t pid)) {
    auto_free char *pids = read_pids(cgroup);
    char *rest = pids;
    pid_t pid;

    if (!pids)
        return false;
    while ((pid = next_pid(&rest, 0)) > 0)
        if (test(pid))
            return true;
    return false;
}

/* By default each move waits for an RCU grace period. This option ends that, and in return makes every fork
 * slightly dearer, so it is set only in a guest that moves processes. Linux before 6.0 does not have it. */
static void make_moves_cheap(void) {
    static bool tried;

    if (tried)
        return;
    tried = true;
    (void)mount(NULL, CGROUP_ROOT, NULL, MS_REMOUNT | MS_NOSUID | MS_NODEV | MS_NOEXEC, "favordynmods");
}

int cgroup_adopt(const Cgroup *cgroup, pid_t pid) {
    make_moves_cheap();
    return file_write(cgroup->fd, "cgroup.procs", format_count((uint64_t)pid).text);
}
