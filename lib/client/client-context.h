/* Lists, restarts and removes the contexts of a sandbox's evals. An eval that names a new context starts it.
 * Each call needs a connection that is made and idle. */
#pragma once

#include "client.h"

/* Gives an array of objects with `name`, `language`, `cwd`, `started_usec` and `execution`, oldest first. */
int client_list_contexts(Connection *connection, json_t **ret, Error *error);
/* Kills a context's interpreter and all that it has started, and gives the context as a list has it. The
 * context keeps its language and its first folder. A name that is unknown gives the reason no_context. */
int client_restart_context(Connection *connection, const char *name, json_t **ret, Error *error);
/* Kills the same, and forgets the context. Returns 1, or 0 if there was no such context. */
int client_remove_context(Connection *connection, const char *name, Error *error);
