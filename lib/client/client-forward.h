/* Leads a port of the host to a port of one of the caller's own sandboxes. */
#pragma once

#include "client.h"
#include "port-mapping.h"

/* Returns a listening socket. A `*port` of 0 is replaced by the port that the kernel has chosen. */
int forward_listen(HostAddress address, uint16_t *port);

/* Relays each connection to the guest's port, and returns as client_serve_listeners() does. */
int client_forward(Connection *connection, const int *listeners, size_t count, uint16_t guest_port,
                   Error *error);
