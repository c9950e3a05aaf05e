/* A unit's CPUQuota=, MemoryHigh=, MemoryMax= and TasksMax= follow from its guest's size, so they are set at
 * the start, as runtime properties. Such a property would override a drop-in, so a limit that the admin has
 * set in any file is left alone. */
#pragma once

#include "spec.h"
#include "unit.h"

#define UNIT_FILE_MAX MIB

typedef struct Limit {
    const char *key, *property, *cgroup_file;
    uint64_t unit; /* what 1 in a unit file is worth in the property */
} Limit;

enum {
    LIMIT_CPU,
    LIMIT_MEMORY_HIGH,
    LIMIT_MEMORY,
    LIMIT_TASKS,
    LIMIT_COUNT
};

extern const Limit unit_limits[LIMIT_COUNT];

/* The unit's properties DropInPaths, FragmentPath and MemoryMax, from which the planner chooses the limits.
 */
typedef struct UnitFacts {
    sd_bus_message *drop_ins, *fragment;
    uint64_t memory_max;
} UnitFacts;

int unit_facts_read(sd_bus *bus, const char *name, UnitFacts *facts, Error *error);
void unit_facts_done(UnitFacts *facts);

/* `ours` is the member "limits" of the planner's answer. */
int limits_apply(sd_bus *bus, const char *name, const json_t *ours, Error *error);
/* Removes the runtime properties that limits_apply() set. */
void limits_release(const char *name);
