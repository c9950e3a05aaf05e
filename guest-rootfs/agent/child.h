/* Starts the agent's child processes. The fields of a START frame say what a child does, and as which user.
 */
#pragma once

#include <signal.h>

#include "cgroup.h"
#include "link.h"
#include "tree-part.h"

/* What a child writes to its failure pipe if it cannot start its command, or if its copy fails. */
typedef struct ChildFailure {
    int code; /* A negative errno. */
    Error error;
} ChildFailure;

/* What a child does. Every use is a switch with no default, so the compiler lists what a new kind must
 * decide. */
typedef enum ChildKind {
    CHILD_COMMAND,
    CHILD_COPY,
    CHILD_QUERY,
} ChildKind;

/* The kind that a START frame asks for, unless the frame is a call to the interpreter. */
ChildKind child_kind(const Frame *start);

/* Starts a child for a START frame from the host. `failure_fd` is the write end of the failure pipe, and
 * `note` comes from copy_note_new(). Returns the pid. */
int child_start(const Frame *start, const int stdio[static STDIO_COUNT], int failure_fd, TreePartNote *note,
                const Cgroup *cgroup, int *ret_pidfd);

/* Starts a command of the agent's own, with /dev/null for all three streams. Returns the pid. `prepare` may
 * be NULL. It runs first in the child, as root, and a negative result ends the child. */
int child_start_own(const Fields *start, int (*prepare)(void *userdata), void *userdata, const Cgroup *cgroup,
                    int *ret_pidfd);

/* Reads a failure pipe. Returns false if the child has written no failure to it. */
bool child_read_failure(int failure_pipe, ChildFailure *ret);
/* Adds the fields "reason", "error" and "errno" of an EXIT frame. */
void child_add_failure(const ChildFailure *failure, Fields *exit);
/* Adds the field "code" or "signal" of an EXIT frame, from the result of waitid(). */
void child_add_exit_status(const siginfo_t *info, Fields *exit);
