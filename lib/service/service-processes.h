/* Operations on the processes and the kept shells of the caller's sandboxes. */
#pragma once

#include "service-executions.h"

/* `order` is a SignalRequest. Describes the execution as it stands, and does not wait for the signal's
 * effect.
 */
int execution_signal(Request *request, ExecutionId id, const json_t *order, json_t **ret, Error *error);

typedef struct ShellId {
    const char *sandbox, *name;
} ShellId;

/* `order` is a ShellCallRequest. The call first waits for any earlier one in that shell to end. */
int shell_start_call(Request *request, ShellId id, const json_t *order, json_t **ret, Error *error);
/* Lists them, oldest first. */
int shell_list(Request *request, const char *sandbox, const Page *page, json_t **ret, Error *error);
/* It is no error if the shell is not open, because it may have ended by itself. */
int shell_close(Request *request, ShellId id, Error *error);
