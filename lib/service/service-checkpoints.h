/* Checkpoints, which are the snapshots that belong to an alias. Their metadata says so, and gives their
 * names.
 *
 * A temporary checkpoint is removed once its alias has no sandbox any more. */
#pragma once

#include "service-request.h"

/* Appends an object with `id` and `name` for each of the caller's, oldest first. */
int checkpoints_list(Request *request, const char *alias, json_t *list, Error *error);

typedef struct NewCheckpoint {
    const char *sandbox, *alias, *name;
    bool is_temporary;
} NewCheckpoint;

int checkpoints_create(Request *request, const NewCheckpoint *checkpoint, Error *error);
/* It succeeds if the snapshot has gone already. */
int checkpoints_delete(Request *request, const char *id, Error *error);
int checkpoints_delete_all(Request *request, const char *alias, Error *error);

/* Removes every tenant's temporary checkpoints that are no longer needed. `expired` is the name of a job that
 * has just been removed for sleeping too long, or NULL. A sandbox that has ended in any other way may still
 * have a client that wants to restore it, so its checkpoints stay for an hour. */
void checkpoints_sweep(Service *service, const char *expired);
