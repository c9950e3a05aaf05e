/* Keeps each sandbox's highest totals in its row of the registry.
 *
 * The host's own record of a run may be removed soon after the run has ended. And a run that ends with the
 * host's power leaves no figures at all. With this copy, a total that a tenant has seen never falls. */
#pragma once

#include "client-usage.h"
#include "service.h"

/* Raises the row's totals and *total to the higher of the two. */
int usage_merge(Service *service, const json_t *row, Usage *total, Error *error);
/* Stores the totals of a sandbox that has ended, if the host still has them. */
void usage_remember(Service *service, const json_t *row);
/* Calls client_discard(), and stores the totals. */
int usage_discard_and_remember(Service *service, const json_t *row, Connection *connection, Error *error);
