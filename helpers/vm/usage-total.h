/* Carries what the sandbox's earlier runs used, so that its total holds across pauses and rollbacks. */
#pragma once

#include "json.h"

/* The descriptor is borrowed. */
void usage_total_init(int unit_cgroup);

/* Takes over the total of the earlier runs, and puts it in this run's record. */
void usage_total_take_over(const json_t *earlier);
json_t *usage_total_earlier(void);
/* Returns the total up to this moment, for the saved state of a pause. */
json_t *usage_total_measure(void);
