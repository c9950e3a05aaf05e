/* Removes a snapshot of any owner's, for root. */
#pragma once

#include "client.h"

/* `reference` is NAME, or OWNER/NAME with a user's name or uid. NAME alone is the caller's own snapshot. If
 * root has none of that name, it is the one other owner's who has. *ret_owner says whose it was. */
int client_remove_snapshot_by_reference(const char *reference, uid_t *ret_owner, Error *error);
/* Only root may name another owner than itself. */
int client_remove_snapshot_of(uid_t owner, const char *name, Error *error);
/* If *reference is OWNER/NAME, gives that owner and moves *reference to the name. */
int client_split_owner(const char **reference, uid_t *ret_owner, Error *error);
