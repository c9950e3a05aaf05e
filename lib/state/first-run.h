/* Tells a sandbox from a later one that has the same name.
 *
 * Each resume is a new run, with a new invocation. The invocation of a sandbox's first run stays the same for
 * as long as the sandbox exists. It is a member of JOB_MACHINE, which a pause keeps. */
#pragma once

#include "json.h"
#include "slot.h"

#define MACHINE_FIRST_INVOCATION "first_invocation"

typedef struct FirstRun {
    char name[NAME_LENGTH_MAX + 1];
    char invocation[INVOCATION_SIZE];
} FirstRun;

/* What has the sandbox's name at the moment. */
typedef enum NameHolder {
    HOLDER_NONE,    /* No unit runs. The sandbox may be paused. */
    HOLDER_UNKNOWN, /* A unit is starting or stopping. */
    HOLDER_SAME,
    HOLDER_OTHER,
} NameHolder;

FirstRun first_run_of(const char *name, const json_t *machine);
/* Whether a machine's description, from JOB_MACHINE or from a snapshot's record, is of that sandbox. */
bool first_run_matches(const FirstRun *first, const json_t *machine);
NameHolder first_run_find_holder(const FirstRun *first);
