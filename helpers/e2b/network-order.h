/* Putting a network into an order for lib/service, within the rights of the caller's key. */
#pragma once

#include "network-rules.h"
#include "service-request.h"

/* Sets the members network, allow and deny of a SandboxRequest or an UpdateRequest. `can_have_device` is
 * false for a guest that was started or saved without a network device. */
int network_order(Request *request, const NetworkRules *rules, bool can_have_device, json_t *order,
                  Error *error);
/* Asks for all that the key allows, which may be nothing. */
int network_order_all_allowed(const Request *request, json_t *order, Error *error);
