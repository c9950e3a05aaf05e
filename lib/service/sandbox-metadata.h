/* A sandbox's metadata, which is its labels on the host, and the filters on a list of sandboxes. */
#pragma once

#include "json.h"

/* Adds the members that an update can change to the API's description of a sandbox, which has its name and
 * its state. `facts` is the supervisor's status or the record of the run, and may be NULL. */
void describe_updatable_members(const json_t *row, const json_t *facts, json_t *sandbox);

/* A sandbox must match every member that is not NULL or 0. */
typedef struct SandboxFilter {
    const json_t *metadata;
    const char *state;
    const char *image;
    double created_after; /* in seconds since the epoch */
} SandboxFilter;

bool sandbox_filter_is_empty(const SandboxFilter *filter);
/* `sandbox` is the API's description. */
bool sandbox_filter_matches(const SandboxFilter *filter, const json_t *sandbox);
