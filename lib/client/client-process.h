/* Starts and signals a sandbox's executions, and closes its kept shells. Each call needs a connection
 * that is made and idle. */
#pragma once

#include "client.h"

/* Sends an `exec` request, and takes ownership of it. The reply has `id` and `record`. A request for a kept
 * shell, a context or a language, or one that waits for its output, is refused with old_agent by a sandbox
 * that cannot do that. */
int client_exec(Connection *connection, json_t *request, json_t **ret_reply, Error *error);
/* Gives the record of the detached execution that client_exec() has just started, once it has the pid. A
 * command that could not start has none, and an old sandbox reports none. */
int client_await_pid(Connection *connection, const json_t *exec_reply, json_t **ret_record, Error *error);

typedef struct SignalOrder {
    uint32_t execution;
    int signal;
    bool main_only; /* Spare the processes that the command has started. */
    bool ends_wait; /* The execution then ends with its process, whoever still has its output open. */
} SignalOrder;

/* Sends a signal, and does not wait for its effect. Returns 1 if it was sent, and 0 if the execution had
 * ended. Both give the execution's record as it stands. */
int client_signal(Connection *connection, const SignalOrder *order, json_t **ret_record, Error *error);

/* This stands in for client_signal() if connecting gave -ESHUTDOWN. It returns 0 with the record if the
 * execution has ended, and otherwise -ESHUTDOWN. */
int client_signal_when_gone(Connection *connection, uint32_t id, json_t **ret_record, Error *error);

/* Kills a shell and all that it has started. Returns 1, or 0 if there was no such shell. */
int client_close_shell(Connection *connection, const char *name, Error *error);
