/* The ports that `sbxctl mcp` forwards for the tool expose_port. Each listens on a free port of 127.0.0.1,
 * and has a detached process that ends with the server or with the sandbox. */
#pragma once

#include <stdatomic.h>

#include "client.h"

#define EXPOSED_PORTS_MAX 16

/* It must be in memory that the calls share. All zeroes is empty. */
typedef struct ExposedPorts {
    _Atomic uint32_t pairs[EXPOSED_PORTS_MAX]; /* The guest's port is in the upper half, the host's below. */
} ExposedPorts;

/* For a new sandbox. */
void exposed_ports_clear(ExposedPorts *ports);

/* Gives the URL of a guest's port. `lifeline` becomes readable when the server has ended. */
int exposed_ports_add(ExposedPorts *ports, const char *sandbox, uint16_t guest_port, int lifeline,
                      char **ret_url, Error *error);
