/* Operations on the caller's snapshots. */
#pragma once

#include "description.h"
#include "service-request.h"

typedef struct SnapshotOptions {
    bool once;              /* Only one sandbox may start from it. */
    bool disks_only;        /* Leave the memory out. */
    bool copy_secrets;      /* Go ahead although the guest has seen a secret. */
    const json_t *metadata; /* It may be NULL. */
} SnapshotOptions;

int snapshots_create(Request *request, const char *sandbox, const SnapshotOptions *options, json_t **ret,
                     Error *error);
int snapshots_get(Request *request, const char *id, json_t **ret, Error *error);
int snapshots_list(Request *request, const Page *page, json_t **ret, Error *error);
int snapshots_delete(Request *request, const char *id, Error *error);
