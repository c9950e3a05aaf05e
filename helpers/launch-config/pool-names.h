/* The names of the pool's members.
 *
 * Most get a random one. An attempt at a task must run in a unit of its own name, and systemd cannot rename a
 * unit. So the start of an attempt lists the attempts that are to follow it, and members get their names. */
#pragma once

#include "pool-members.h"

/* Whether the request is the worker's start of an attempt. */
bool request_is_for_attempt(const json_t *request);
/* Whether the request is the worker's, and says that the member's attempt will not start on this host. */
bool request_gives_up_member(const json_t *request, const Member *member);

/* Removes the names from the front of the list that a member cannot have. Returns whether a name is left. */
bool next_attempts_skip_taken(json_t *names, uid_t owner, const Members *members);

json_t *member_name_at_random(const char *prefix);
/* The number of the name's lock; see pool_lock_name() in sbx-launch. */
json_t *member_name_lock(const char *name);
