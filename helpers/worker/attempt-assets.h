/* What an attempt does differently for a task that starts from a snapshot, or mounts volumes. Each `row` is
 * the task's. */
#pragma once

#include "client.h"
#include "outcome.h"

bool task_has_snapshot(const json_t *row);

/* Makes the order name the assets as this host knows them. */
int assets_add_to_order(const json_t *row, json_t *order, Error *error);

/* A snapshot has its workspace already, so the input files in `folder`, which may be NULL, are copied in.
 * What is there afterwards becomes the baseline of the results. */
int assets_prepare_clone(Connection *sandbox, const char *folder, const Settings *settings, Error *error);

/* If the task writes to a volume, this stops its sandbox. So whoever sees that the task has finished finds
 * the volume complete and free. If the last writes may be lost, an exit is turned into a failure. */
void assets_release_volumes(const json_t *row, Connection *sandbox, Outcome *outcome);
