/* Removing what a killed process of a front has left: its spools, and what it had half created. */
#pragma once

#include <systemd/sd-event.h>

#include "base.h"

int api_sweep(Error *error);
/* Has a child sweep in a moment. Any number of calls until then cause one sweep. */
void api_sweep_soon(sd_event *loop);
