/* Ends the connections that a job's new policy forbids. */
#pragma once

#include "network-plan.h"

/* Call it in the job's namespace, once the filter admits no more such connections. */
int job_end_forbidden_connections(const NetworkPlan *plan, Error *error);
