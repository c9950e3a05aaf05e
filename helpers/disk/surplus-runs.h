/* Choosing which run records to remove, so that all of them stay within RunsMaxUse=. */
#pragma once

#include "json.h"

/* All records are looked at each time that they have grown by this fraction of the limit. */
#define PRUNE_STEPS 16

/* What the record counts for, in bytes. */
uint64_t run_cost(int run);
/* Returns false for a run that is still going. */
bool run_find_end_time(int run, struct timespec *ret);
/* Appends the invocations of the finished runs that must go for the rest to fit in `room` bytes. */
int runs_find_surplus(const char *runs, uint64_t room, json_t *invocations);
