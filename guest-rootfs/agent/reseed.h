/* Makes the processes of a frozen workload replace their random state. */
#pragma once

#include "fields.h"

/* Reseeds every process that can be. The others keep random state that they share with other clones. They are
 * added to the reply as "stale" fields, and counted in "stale_count". */
int reseed_all(usec_t timeout, Fields *reply, Error *error);
