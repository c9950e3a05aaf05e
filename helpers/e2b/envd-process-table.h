/* Finds the execution that envd's clients know by its pid or its tag. The supervisor has the table, so this
 * front keeps nothing of a process. */
#pragma once

#include "call.h"
#include "service-executions.h"

typedef struct GuestProcess {
    ExecutionId id;
    uint64_t pid;
    bool has_terminal;
} GuestProcess;

/* `message` has the selector as its member "process". A process that does not run gives no_execution. */
int process_find(Call *call, const json_t *message, GuestProcess *ret, Error *error);
/* The same, but it also finds one that has just ended, so that a client which has lost its stream can still
 * learn the exit code. */
int process_find_recent(Call *call, const json_t *message, GuestProcess *ret, Error *error);

/* process.Process/List */
int envd_list_processes(Call *call, Error *error);
