/* Which tenant owns each sandbox, snapshot, image and volume, and the quotas on their number.
 *
 * systemd remains the authority on what is running. A row in the registry only gives a tenant the right to a
 * name. Nothing updates it when its sandbox ends by itself: that is noticed by the next list or sweep. */
#pragma once

#include "description.h"
#include "service-request.h"

#define VOLUME_ID_PREFIX "vol_"

typedef enum ResourceKind {
    RESOURCE_SANDBOX,
    RESOURCE_SNAPSHOT,
    RESOURCE_IMAGE,
    RESOURCE_VOLUME,
} ResourceKind;

/* Gives the row of one of the caller's resources, which may have ended. Any other id gives no_sandbox or
 * no_snapshot. */
int resource_find(Request *request, ResourceKind kind, const char *id, json_t **ret_row, Error *error);
/* Returns 1 with the row of the caller's sandbox that has the alias and still exists, or 0. */
int resource_find_alias(Request *request, const char *alias, json_t **ret_row, Error *error);
/* The same, but it does not ask the host. So it also finds a sandbox whose end nobody has noticed yet. */
int resource_recall_alias(Request *request, const char *alias, json_t **ret_row, Error *error);
/* Gives the rows of the caller's resources that still exist, newest first: the page, and one more. */
int resource_list(Request *request, ResourceKind kind, const Page *page, json_t **ret_rows, Error *error);

/* Both take a row from one of the functions above. A resource that has ended does not count against the
 * quota. */
int resource_mark_ended(Request *request, const json_t *row, Error *error);
int resource_mark_resumed(Request *request, const json_t *row, Error *error);
/* Writes the row's member "started" back to the registry. */
int resource_store_started(Request *request, const json_t *row, Error *error);

/* Whether the host still has the job or the snapshot. It says yes if it cannot tell. */
bool resource_may_exist(ResourceKind kind, const char *name);

/* Waits until the creation of a sandbox's row is over, and removes what it has left unless it succeeded. */
int resource_await_creation(Service *service, const json_t *row, usec_t timeout, Error *error);
/* Removes every tenant's sandboxes and snapshots whose creation a killed process left unfinished. */
int resources_undo_abandoned(Service *service, Error *error);

typedef struct ResourceId {
    char text[48];
} ResourceId;

/* The id of the request's new resource with this index. Every try of a request computes the same ids. */
ResourceId resource_id(const Request *request, ResourceKind kind, uint64_t index);

/* The resources that one request creates. Either all of them become ready, or all are removed again.
 * creation_done() removes them if they were not committed. After a crash, the next process that finds their
 * rows with the lock free does so. */
typedef struct Creation {
    Request *request;
    ResourceKind kind;
    uint64_t count;
    const char *alias; /* It may be set for a single resource, before creation_begin(). */
    bool is_closed;    /* It may be set likewise. See target_find(). */
    Sql *registry;
    int lock;
    bool is_pending; /* Rows were added, and are not ready yet. */
} Creation;

Creation creation_new(Request *request, ResourceKind kind, uint64_t count);
/* Adds the rows, if they fit in the caller's quota, and returns 0. Returns 1 if an earlier try of the request
 * has already created the resources. `metadata` may be NULL. */
int creation_begin(Creation *creation, const json_t *metadata, Error *error);
/* Records the job's name, for a single sandbox whose name is not its id. */
int creation_set_name(const Creation *creation, const char *name, Error *error);
/* Like creation_begin(), it fails if the caller's key has been revoked meanwhile. */
int creation_commit(Creation *creation, Error *error);
void creation_done(Creation *creation);
#define auto_creation ON_EXIT(creation_done)
