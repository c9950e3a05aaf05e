/* Admission: taking two uids and a share of the host's memory and disk for a job. */
#pragma once

#include "spec.h"
#include "unit.h"

/* Writes the job's slot, if the host has room for it and the limits of `plan`, which is the planner's answer,
 * are in force. */
int admit(sd_bus *bus, Spec *spec, const json_t *plan, Error *error);
