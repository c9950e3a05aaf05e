/* Checks that a job's uids are nobody else's, that it fits in its unit's limits, and that the kernel enforces
 * them. This runs in a child, as the user sbx-reader. */
#pragma once

#include "spec.h"

typedef struct InForceInput {
    const Spec *spec;
    const bool *by_admin; /* For each of unit_limits, whether the admin has set it. */
    uint64_t memory_max;
} InForceInput;

/* Refuses a job that needs more memory than `memory_max`, the limit of that unit or slice. */
int limits_check_fit(const Spec *spec, const char *unit, uint64_t memory_max, Error *error);

/* A ReaderFunction that takes an InForceInput. If a limit is not in force, it fails with the reason
 * `no_limits`. If RequireLimits= allows that, it answers with the cgroup's file that is "missing" instead. */
int limits_check_in_force(void *userdata, json_t *answer, Error *error);
