/* The saved supervisor state: the parts `sandbox` and `executions` of a snapshot. */
#pragma once

#include "snapshot.h"

/* `frozen_at` is when the workload stopped. Deadlines are saved as the time that was left then. */
int saved_state_write(SnapshotKind kind, usec_t frozen_at, int sandbox_file, int executions_file);
int saved_state_read(int sandbox_file, int executions_file, Error *error);
/* The settings, the deadlines and the past executions come from the folder `pause`. The two files are those
 * of the snapshot that the sandbox goes back to. */
int saved_state_read_for_rollback(int pause, int sandbox_file, int executions_file, Error *error);
