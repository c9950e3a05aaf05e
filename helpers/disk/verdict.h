/* The last entry in a run's record: what the run used, and how it ended if its supervisor could not say. */
#pragma once

#include "release-report.h"

/* Works out the reason from what systemd and the kernel saw. Root does this itself, because a host that is
 * out of memory may be unable to run a child. `cgroup` is the unit's. */
Release verdict_find_reason(const char *name, const char *invocation, int cgroup);

/* `report` is the answer of release_describe(), or NULL if there is none. `run` is negative if the record
 * could not be opened. The journal is told in any case. */
void verdict_write(const Release *release, const json_t *report, int run, bool paused);
