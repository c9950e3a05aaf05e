/* The requests about the published ports of sandboxes that are paused. sbx-launch-config decides on both. */
#pragma once

#include "caller-request.h"

/* For a relay. Succeeds if the port's sandbox is paused. With "wake", it resumes that sandbox, which must be
 * asleep. */
int request_port(Request *request, Error *error);
/* For sbx-sleep. Has systemd listen again on the closed ports of one sleeper, if there is one. */
int request_listen(Request *request, Error *error);
