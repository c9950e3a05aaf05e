/* Operations on the caller's sandboxes. Each gives a description of the sandbox, or of a list of them. */
#pragma once

#include "description.h"
#include "sandbox-metadata.h"
#include "service-request.h"

/* `order` is a SandboxRequest. Defaults are written into it. Only service-aliases.c may add the member
 * "alias". */
int sandbox_create(Request *request, json_t *order, json_t **ret, Error *error);
/* This also describes a sandbox that has ended, for as long as its record is kept. */
int sandbox_get(Request *request, const char *id, json_t **ret, Error *error);
/* Lists those that are running or paused. */
int sandbox_list(Request *request, const Page *page, const SandboxFilter *filter, json_t **ret, Error *error);

/* Each of these four also succeeds if the sandbox is already in the state that is asked for. */
int sandbox_stop(Request *request, const char *id, json_t **ret, Error *error);
int sandbox_pause(Request *request, const char *id, bool disks_only, json_t **ret, Error *error);
int sandbox_resume(Request *request, const char *id, json_t **ret, Error *error);
/* Makes the sandbox live for at least `ttl` from now on. */
int sandbox_extend(Request *request, const char *id, usec_t ttl, json_t **ret, Error *error);

/* Takes a running or paused sandbox back to one of the caller's snapshots. It then runs. */
int sandbox_rollback(Request *request, const char *id, const char *snapshot, json_t **ret, Error *error);

typedef struct ForkOptions {
    uint64_t count;
    bool identical;         /* The clones keep the random state that was saved. */
    bool copy_secrets;      /* Go ahead although the guest has seen a secret. */
    const json_t *metadata; /* It is added to the parent's, and may be NULL. */
} ForkOptions;

/* Starts all of the clones or none. They inherit the sandbox's metadata. */
int sandbox_fork(Request *request, const char *id, const ForkOptions *options, json_t **ret, Error *error);
