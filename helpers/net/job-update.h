/* Makes the network of a job that runs fit its JOB_MACHINE. */
#pragma once

#include "job-wiring.h"

/* A NetStep that needs CAP_NET_ADMIN. `userdata` is a Wiring, of which it uses `name`, `host_routing` and
 * `plan_file`.
 *
 * If the new policy cannot be put in force, it leaves nothing allowed, says why in the plan, and succeeds. So
 * a failure means that the job may still reach what was taken away, and that it must be stopped. */
int job_update(void *userdata, Error *error);
