/* Signals, counts and moves the processes of one cgroup. */
#pragma once

#include "cgroup.h"

/* Between these two calls, no process of the cgroup runs, so none can fork and escape a signal. */
void cgroup_hold(const Cgroup *cgroup);
void cgroup_let_go(const Cgroup *cgroup);

/* Signals every process but `spared`. Call cgroup_hold() first. */
void cgroup_signal_others(const Cgroup *cgroup, pid_t spared, int signal);
/* Signals the process that `pid` and `pidfd` name, and every other one in the cgroup. That process gets the
 * signal even if it has left the cgroup, as one that runs as root can. */
void cgroup_signal_all(const Cgroup *cgroup, pid_t pid, int pidfd, int signal);

/* Whether the cgroup holds a process other than `pid`, which may be 0. If that is unknown, it is true. */
bool cgroup_has_others(const Cgroup *cgroup, pid_t pid);

/* Whether the test is true for any process of the cgroup. */
bool cgroup_has_process(const Cgroup *cgroup, bool (*test)(pid_t pid));

/* Moves a process into the cgroup. The memory that it already has stays charged to its old one. */
int cgroup_adopt(const Cgroup *cgroup, pid_t pid);
