/* Relays the guest's TCP connections to allowed names. */
#pragma once

#include <systemd/sd-event.h>

#include "network.h"

/* The policy must outlive the loop. */
int tcp_relay_start(sd_event *loop, const Policy *policy, int listener);
/* Call this when the policy has changed. It resets each connection that the policy may no longer allow. */
void tcp_relay_end_forbidden(void);
