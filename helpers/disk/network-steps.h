/* Runs sbx-net for a job that has a network. As lines of the unit, these steps would cost every other job two
 * processes, and for each systemd builds the unit's filters and waits for the kernel to change its cgroup. */
#pragma once

/* `verb` is "up" or "down". sbx-net logs its own failure, and records the refusal of a job. */
int network_step_run(const char *verb, const char *name);
