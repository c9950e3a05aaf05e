/* Connections to the ports of a tenant's sandboxes. */
#pragma once

#include "client-port.h"
#include "service-request.h"

/* Opens a port of the request's target, and first wakes the target if it sleeps. The descriptor *ret_turn
 * counts the connection against the key's limit until it is closed. */
int port_open(Request *request, uint16_t number, PortConnection *ret, int *ret_turn, Error *error);
