/* The registry: this host's database of keys, of the tenant of each sandbox and snapshot, and of the answers
 * that are kept for retries. */
#pragma once

#include "service.h"

#define REGISTRY_FILE "api.db"

/* Opens it, unless it is open already. The connection belongs to the service. */
int registry_open(Service *service, Sql **ret, Error *error);
/* Commits to the registry are not synced. This makes all of them so far survive a power cut. */
int registry_sync(Service *service, Error *error);
