/* Works out a unit's limits from its guest's size and from the admin's unit files. This runs in a child, as
 * the user sbx-reader. */
#pragma once

#include "spec.h"
#include "unit.h"

/* The last three are the unit's properties DropInPaths, FragmentPath and MemoryMax. */
typedef struct ChoiceInput {
    const Spec *spec;
    sd_bus_message *drop_ins, *fragment;
    uint64_t memory_max;
} ChoiceInput;

/* A ReaderFunction that takes a ChoiceInput. "limits" has a member for each key that the admin has not set,
 * with the number that a unit file would have. "memory_max" is the MemoryMax= that will then be in force. */
int limits_choose(void *userdata, json_t *answer, Error *error);
