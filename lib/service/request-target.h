/* The sandbox that a request is about, and the connection to its supervisor. */
#pragma once

#include "client.h"

typedef struct Request Request;

typedef struct Target {
    json_t *row; /* Its row in the registry, or NULL. */
    Connection connection;
    json_t *ending; /* Its outcome, if the request failed because the sandbox has ended or is paused. */
} Target;

#define TARGET_NONE ((Target){.connection = CONNECTION_NONE})

/* The folder of the last run that a request opened. It saves the next request about that run a round trip to
 * sbx-launch. */
typedef struct RunCache {
    char invocation[INVOCATION_SIZE];
    int fd;
} RunCache;

#define RUN_CACHE_NONE ((RunCache){.fd = -1})
void run_cache_done(RunCache *cache);

/* Makes one of the caller's sandboxes the target. Another tenant's sandbox gives no_sandbox, as an unknown id
 * does. A build's sandbox is closed, and gives not_allowed. */
int target_find(Request *request, const char *id, Error *error);
/* The same for an operation that only describes or stops the sandbox. It accepts a closed one. */
int target_find_even_closed(Request *request, const char *id, Error *error);
/* Connects to the target's supervisor, and wakes the target if it sleeps. Returns -ESHUTDOWN if the sandbox
 * has ended, or was paused by hand. */
int target_connect(Request *request, Error *error);
/* target_find(), and then target_connect(). */
int target_find_and_connect(Request *request, const char *id, Error *error);
/* The same, but it does not wake the sandbox for an execution that has ended. */
int target_find_for_execution(Request *request, const char *id, uint32_t execution, Error *error);

/* Replaces the error with the reason why the target is gone, which is read from its record. */
void target_explain_absence(Request *request, Error *error);
void target_done(Request *request);
