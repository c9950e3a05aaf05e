/* Structured records in the journal. units/sbx.catalog explains each event. */
#pragma once

#include <syslog.h>

#include "link.h"
#include "outcome.h"

typedef enum Event {
    EVENT_REFUSED,
    EVENT_WARNING,
    EVENT_STARTED,
    EVENT_EXECUTION_STARTED,
    EVENT_EXECUTION_ENDED,
    EVENT_OUTPUT,
    EVENT_CONSOLE,
    EVENT_EXTENDED,
    EVENT_UPDATED,
    EVENT_RESULTS,
    EVENT_ENDED,
    EVENT_RELEASED,
    EVENT_SAVED,
    EVENT_SLEEP,
    EVENT_SLEEP_FAILED,
    EVENT_TEMPLATE,
    EVENT_NETWORK_REFUSED,
    EVENT_FIREWALL,
    EVENT_CALL,
    EVENT_BROKER,
    EVENT_REQUEST,
    EVENT_TOOL,
    EVENT_TASK,
    EVENT_WORKER,
    EVENT_SECCOMP,
    EVENT_COUNT,
} Event;

/* Names the job that this process's records are about. */
void journal_set_job(const char *name);
/* The same for a process outside the job's unit. Either argument may be NULL. */
void journal_set_run(const char *name, const char *invocation);

void journal_add_outcome(Fields *fields, const Outcome *outcome);
/* Sends one record and empties `fields`, which may be NULL. The message is escaped, and each field goes to
 * journald separately, so that no text can forge a field or a record. */
void journal_log(Event event, int priority, Fields *fields, const char *format, ...) PRINTF_LIKE(4, 5);
/* "WHAT: STATUS (REASON): MESSAGE", with the outcome's fields and a priority to match. */
void journal_log_outcome(Event event, Fields *fields, const char *what, const Outcome *outcome);
/* The security event for a VMM that its seccomp filter has killed. `call` is empty if it is not known. */
void journal_log_filter_kill(const char *call);
