/* The executions that ran when a sandbox was saved, and whose processes this run's guest does not have. That
 * is so after a save of the disks alone, and after a rollback. */
#pragma once

#include "channel-table.h"

Outcome outcome_lost_with_memory(void);
Outcome outcome_lost_to_rollback(void);
/* The ending that an execution gets in the run that is paused for a rollback. The rollback can still fail, so
 * this marks the record, and client_await_rollback() then looks for the final one in the next run. */
Outcome lost_execution_hold_for_rollback(const Execution *execution);

/* Keeps the member "channels" of a saved state. */
void lost_executions_note(json_t *channels, Outcome ending);
void lost_executions_set_ending(Outcome ending);
/* Records their endings. This must wait for the thaw, because a start that fails leaves the pause as it was.
 */
void lost_executions_finish(void);
void lost_executions_done(void);
