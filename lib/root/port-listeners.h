/* Has systemd listen on a job's published ports. Nothing stops those units: each ends by itself once its
 * sandbox is gone, however that happened. */
#pragma once

#include "json.h"
#include "unit.h"

/* `listeners` is an array of what published_port_listener() gives, and may be NULL. For a sandbox that is
 * paused or is resuming, a port that cannot be had is only logged. */
int port_listeners_start(sd_bus *bus, const json_t *listeners, bool is_paused, Error *error);
