/* Checks that a job's uids are nobody else's, that it fits in its unit's limits, and that the kernel enforces
 * them. This runs in a child, as the user sbx-reader. */
#pragma once

#include "spec.h"

/* Refuses a job that needs more memory than `memory_max`, the limit of that unit or slice. */
int limits_check_fit(const Spec *spec, const char *unit, uint64_t memory_max, Error *error);

/* `plan` is the planner's answer. If a limit is not in force, this fails with the reason `no_limits`. If
 * RequireLimits= allows that, it adds the cgroup's file that is "missing" to the answer instead. */
int limits_check_in_force(const Spec *spec, const json_t *plan, json_t *answer, Error *error);

/* A ReaderFunction that takes a Spec, and fails if one of the job's uids is an account's. */
int limits_check_uids(void *userdata, json_t *answer, Error *error);
