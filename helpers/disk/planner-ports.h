/* Decides which ports a job publishes, in the planner. */
#pragma once

#include "spec.h"

/* `snapshot` is the record of what the job starts from, or NULL. This adds to the answer's "machine", and
 * adds "listeners", which are those that root must start. */
int plan_ports(Spec *spec, const json_t *snapshot, json_t *answer, Error *error);
