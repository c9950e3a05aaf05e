/* How an execution or a sandbox ended. sbx(7) explains each status and reason. */
#pragma once

#include "json.h"

/* Records and messages hold the names of these, not their numbers. */
typedef enum Status {
    STATUS_RUNNING = 0, /* An Outcome of all zeroes has not ended. */
    STATUS_EXITED,
    STATUS_TIMED_OUT,
    STATUS_OUT_OF_MEMORY,
    STATUS_FAILED,
    STATUS_ABORTED,
    STATUS_VANISHED,
    STATUS_COUNT,
} Status;

#define EXIT_TIMED_OUT 124
#define EXIT_SBX_FAILED 125
#define EXIT_CANNOT_START 126
#define EXIT_NOT_FOUND 127
#define EXIT_ABORTED 130
#define EXIT_OUT_OF_MEMORY 137

typedef struct Outcome {
    Status status;
    int exit_code; /* Only for STATUS_EXITED. It is 128 + N after signal N. */
    int signal;
    Error why;
} Outcome;

const char *status_name(Status status);

/* `reason` may be NULL. */
Outcome outcome_new(Status status, const char *reason, const char *format, ...) PRINTF_LIKE(3, 4);
/* For a command or a sandbox that an error kept from starting. */
Outcome outcome_failed(const Error *error);
Outcome outcome_aborted(void);
Outcome outcome_paused(const char *name);
/* For a request that met a pause. Only a command that had started goes on after the resume. */
Outcome outcome_dropped_by_pause(const char *name);
/* `cause` completes the sentence "The sandbox is gone: ...". The message goes on to say that the code is not
 * at fault and what to do next, because its reader is often a language model. */
Outcome outcome_vanished(const char *reason, const char *cause);

/* The reason disk_full also covers the sandbox's own disks. Every release has these words for the host's. */
#define HOST_DISK_FAILED "The host's own disk was full or failing"
bool outcome_blames_host_disk(const Outcome *outcome);

/* The exit code of sbxctl, and of the unit, for this outcome. */
int outcome_exit_code(const Outcome *outcome);

/* Adds status, reason, exit_code, signal and message to the object, and returns the object. On failure it
 * frees the object and returns NULL. */
json_t *outcome_to_json(const Outcome *outcome, json_t *object);
/* A record with no known status gives STATUS_FAILED. */
Outcome outcome_from_json(const json_t *json);
