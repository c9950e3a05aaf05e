/* Has systemd listen on a job's published ports. Nothing stops those units: each ends by itself once its
 * sandbox is gone, however that happened. */
#pragma once

#include "spec.h"
#include "unit.h"

/* `listeners` is that member of the planner's answer, and may be NULL. */
int port_listeners_start(sd_bus *bus, const Spec *spec, const json_t *listeners, Error *error);
