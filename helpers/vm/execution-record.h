/* What the host keeps of a running command: its record and its output, as files in the run's record. */
#pragma once

#include "channel-table.h"
#include "ring.h"

/* Both return NULL if memory has run out. */
Execution *execution_new(uint32_t id, bool is_main);
/* Reopens the files that saved-state.c has put back. */
Execution *execution_restore(uint32_t id, const json_t *saved_record);
void execution_restore_details(Execution *execution, const json_t *saved_details);
void execution_free(Execution **pointer);

/* The id that users see. It is not the channel's. */
uint32_t execution_id(const Execution *execution);
bool execution_is_main(const Execution *execution);
void execution_make_main(Execution *execution);
/* The execution keeps the reference. It is NULL if memory has run out. */
json_t *execution_record(const Execution *execution);
/* How the command was asked for: its argv, environment, cwd and user. These are not in the record, which
 * outlives the sandbox. The execution keeps the reference, which may be NULL. */
json_t *execution_details(const Execution *execution);
/* `stream` is STREAM_OUT or STREAM_ERR. */
const Ring *execution_ring(const Execution *execution, Stream stream);

/* Returns the channel of a running execution, or NULL. */
Channel *execution_find(uint64_t id);
unsigned execution_running_count(void);

/* Sets room aside on the host's disk, so that the ending can be recorded even if that runs full. */
int execution_reserve_record(uint32_t id);
/* Writes the first record. */
void execution_on_started(const Channel *channel, char *const *argv, const json_t *request,
                          const char *context);
/* Whether the channel is an execution whose pid the agent has yet to report. */
bool execution_awaits_pid(const Channel *channel);
/* Handles a STARTED frame, for any kind of channel. */
int execution_on_pid(const Channel *channel, const Frame *started);
/* From here on, the output also goes to the journal. */
void execution_log_output(Execution *execution);
void execution_store_output(Execution *execution, const Frame *frame);
void execution_store_report(Execution *execution, const Frame *frame);
void execution_on_exit(const Channel *channel, const Frame *exit);
/* Writes the final record, and adds the execution to the history. */
void execution_finish(const Channel *channel);
