/* Works out a unit's limits from its guest's size and from the admin's unit files. This runs in a child, as
 * the user sbx-reader. */
#pragma once

#include "unit-limits.h"

/* Adds two members to the planner's answer. "limits" has a member for each key that the admin has not set,
 * with the number that a unit file would have. "memory_max" is the MemoryMax= that will then be in force. */
int limits_choose(const Spec *spec, const UnitFacts *unit, json_t *answer, Error *error);
