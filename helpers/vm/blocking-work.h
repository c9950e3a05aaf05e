/* Running work that blocks, on the VMM or on the host's disk, in a child process. */
#pragma once

#include "base.h"

/* Runs in the child, on a copy of the supervisor's state. Its changes to that state are lost. */
typedef int (*BlockingWork)(Error *error);
/* Runs in the supervisor, with the work's result. It is not called if the sandbox is ending by then. */
typedef void (*BlockingWorkDone)(int result, Error *error);

/* Only one piece of work may run at a time. */
void blocking_work_start(BlockingWork work, BlockingWorkDone on_done);
bool blocking_work_is_running(void);
/* Work that lasts while the guest runs calls this, to close the child's other descriptors. A connection that
 * the supervisor closes would otherwise stay open until the work is done. */
int blocking_work_keep_only(const int *fds, size_t count);
