/* Creating, finding and removing run records. Only root can enter SBX_RUNS_DIR. */
#pragma once

#include "slot.h"

/* Returns a descriptor of the new record. With NO_OWNER, no name leads to it. */
int run_create(const char *invocation, const char *name, uid_t owner, Error *error);
/* Returns a descriptor of the run with that invocation, or of the name's newest run if `invocation` is NULL.
 * Another user's run gives -ENOENT, unless the caller is root. */
int run_find(const char *name, const char *invocation, uid_t caller, json_t **ret_info);
/* Waits until the record, and the names that lead to it, are on the disk. */
int run_sync(int run);
/* Gives a member of the pool its owner. Only then does its name lead to the record. */
int run_hand_over(const Slot *slot);

/* Looking at every record is slow, so it is done only once they have grown by `step` bytes. Adds `cost` to
 * that growth, and returns whether it is time to look. */
bool runs_count_growth(const char *runs, uint64_t cost, uint64_t step);
/* Removes the records whose invocations are in the array, and the names that led to them. */
void runs_remove(const char *runs, const json_t *invocations);
