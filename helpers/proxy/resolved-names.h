/* Remembers which addresses the guest was given for which names. The relay lets a connection through only if
 * its address and its name belong together. */
#pragma once

#include "network.h"

void resolved_names_add(const char *name, uint32_t address);
bool resolved_names_include(const char *name, uint32_t address);
/* Whether the policy denies the port for some name that has resolved to the address. */
bool resolved_names_include_denied(const Policy *policy, uint32_t address, uint16_t port);
/* Returns an entry of the policy that allows the port for some name that has resolved to the address, or
 * NULL. An entry that names the port is preferred. */
const Destination *resolved_names_find_entry(const Policy *policy, uint32_t address, uint16_t port);
