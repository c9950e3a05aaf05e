/* Having the pool keep sandboxes ready for queued tasks. Each of them waits under the name of the attempt
 * that it is for, so it is of no use to any other. */
#pragma once

#include "attempt-children.h"

/* Takes the row of a task that this host has leased. Gives the names of the attempts that are to follow in
 * its lane, one for each of the lane's running tasks. There are none if another host might get them first. */
int next_attempts_list(Sql *store, const json_t *row, json_t **ret_names, Error *error);

/* Has the pool stop the members whose attempts will not start on this host any more. */
int next_attempts_give_up_stale(const Children *children, bool is_draining, Error *error);
