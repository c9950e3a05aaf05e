/* Lists and describes the caller's sandboxes, or for root everybody's.
 *
 * A sandbox is known from its slot and its supervisor while it runs, from its saved state while it is paused,
 * and from its run's record afterwards. These calls merge the three. None counts as activity or wakes a
 * sandbox. */
#pragma once

#include "client.h"

/* Gives an array of the running sandboxes, and then the paused ones. Only the paused ones need sbx-launch. If
 * that fails, the others are still listed, and *ret_warning says why some may be missing. */
int client_list_sandboxes(json_t **ret, Error *ret_warning, Error *error);

/* Gives an object with all that is known of the named sandbox, and an array of its executions. */
int client_describe_sandbox(Connection *connection, json_t **ret_sandbox, json_t **ret_executions,
                            Error *error);
