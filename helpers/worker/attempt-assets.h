/* What an attempt does differently for a task that starts from a snapshot, or mounts volumes. Each `row` is
 * the task's. */
#pragma once

#include "client.h"

bool task_has_snapshot(const json_t *row);

/* Makes the order name the assets as this host knows them. */
int assets_add_to_order(const json_t *row, json_t *order, Error *error);

/* A snapshot has its workspace already, so the input files in `folder`, which may be NULL, are copied in.
 * What is there afterwards becomes the baseline of the results. */
int assets_prepare_clone(Connection *sandbox, const char *folder, const Settings *settings, Error *error);
