/* Lists a sandbox's running executions and kept shells. Each call needs a connection that has a name and is
 * not made yet. Looking is not activity, and does not wake a sandbox: a paused one gives what it was saved
 * with. */
#pragma once

#include "client.h"

/* Gives an array of the records of the executions that run, oldest first. Each also has the `argv`,
 * `environment`, `cwd` and `user` of its request, except those that are too large or may hold a secret.
 * While the sandbox runs, one that has a terminal also has `terminal`. */
int client_list_processes(Connection *connection, json_t **ret, Error *error);
/* Gives an array of objects with `name`, `user`, `started_usec` and `execution`, oldest first. */
int client_list_shells(Connection *connection, json_t **ret, Error *error);
