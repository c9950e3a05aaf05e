/* What a sandbox uses, and has used, as the host measures it. None of these calls counts as activity, wakes a
 * sandbox, or takes a figure from its guest. */
#pragma once

#include "client.h"
#include "usage.h"

typedef struct SandboxUsage {
    Usage total; /* of all of its runs */

    /* The rest is only for a sandbox that is running. */
    bool is_running;
    bool has_memory;
    uint64_t memory;
    bool has_load;
    double cpu_percent; /* 100 is one whole CPU. */
} SandboxUsage;

/* Works for a sandbox that is running or paused, and for one that has ended while its record is kept. The
 * connection needs only its name. This leaves out the load. */
int client_read_usage(Connection *connection, SandboxUsage *ret, Error *error);
/* The same with the load, for which it watches a running sandbox for a fifth of a second. */
int client_sample_usage(Connection *connection, SandboxUsage *ret, Error *error);

/* These two are for a list, and ask sbx-launch nothing. `status` is the supervisor's, and may be empty.
 * `store` is from client_open_pauses(). */
SandboxUsage client_usage_of_running(const char *name, const json_t *status);
SandboxUsage client_usage_of_paused(int store, const char *name);
/* Returns a descriptor through which the caller's paused sandboxes are found, or for root everybody's. */
int client_open_pauses(Error *error);

/* Has the members of usage_figures, and memory_current_bytes and cpu_percent if they are known. */
json_t *client_usage_to_json(const SandboxUsage *usage);
