/* Accepting a task that starts from a snapshot. */
#pragma once

#include "service-request.h"

/* Does what rights_apply_to_task() does, for an order that has the member snapshot. It first writes the
 * snapshot's sizes, network and grants into the order, so that the caller needs the rights for them now, and
 * so that a copy on another host gives the task the same. It adds the snapshot to `assets`. */
int task_snapshot_admit(Request *request, json_t *order, json_t *assets, Error *error);
