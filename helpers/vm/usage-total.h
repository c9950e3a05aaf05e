/* Carries what the sandbox's earlier runs used, so that its total holds across pauses and rollbacks. */
#pragma once

#include "json.h"

/* The descriptor is borrowed. */
void usage_total_init(int unit_cgroup);

/* Takes over the total of the earlier runs, and puts it in this run's record. */
void usage_total_take_over(const json_t *figures);
/* Adds what a client needs, beside the cgroup, to work the total out. */
void usage_total_describe(json_t *status);
/* Returns the total up to this moment, for the saved state of a pause. */
json_t *usage_total_measure(void);
