/* The names of the sandboxes that end with their `sbxctl mcp`, and the removal of those that were left
 * behind.
 *
 * A name is in use for as long as some process holds a lock on one byte of SBX_JOBS_DIR, whose offset follows
 * from the name. Every client sees that folder, whatever namespaces it is in, and the kernel drops the lock
 * however its holders end. Another user who takes such a lock can only put off a removal. */
#pragma once

#include "client.h"

typedef struct TemporaryName {
    char text[NAME_LENGTH_MAX + 1];
} TemporaryName;

bool temporary_name_is_reserved(const char *name);
/* *ret_lock holds the name. It is -1 on a host where sbx is not set up. A sandbox with results has a name of
 * another form, which is never swept, because only its user may give them up. */
int temporary_name_take(bool has_results, TemporaryName *ret, int *ret_lock, Error *error);
/* Has that lock hold a further name. */
int temporary_name_hold(int folder, const char *name, Error *error);
/* With this prefix, a member of the pool has a name of the same form as `name`. */
TemporaryName temporary_name_prefix_of_members(const char *name);

/* Removes a sandbox, whether it runs or sleeps. It succeeds if there is none. */
int temporary_sandbox_remove(const char *name, Error *error);

/* Removes the user's sandboxes and checkpoints whose `sbxctl mcp` has gone together with its keeper, as in a
 * power cut. */
void temporary_sandboxes_sweep(void);
