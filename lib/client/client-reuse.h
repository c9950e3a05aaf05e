/* Finds one of the caller's sandboxes by its name, or has it started. */
#pragma once

#include "client.h"

/* Launches and claims a sandbox of that name. After a failure it must leave nothing running. */
typedef int (*SandboxStarter)(const char *name, Connection *connection, const void *userdata, Error *error);

/* Returns 1 if the caller has a sandbox of that name, once it is running or paused, and 0 if `start` has made
 * it. Of callers that race, exactly one makes it. connection->paused says whether it is paused, and this does
 * not wake it. Another user's sandbox gives name_in_use, even to root. */
int client_get_or_create(Connection *connection, const char *name, SandboxStarter start, const void *userdata,
                         Error *error);
