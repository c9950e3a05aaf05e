/* Each member of the pool has a symbolic link in SBX_POOL_DIR, from before its unit starts until it is handed
 * out or ends. Whoever removes the link has the member. Only sbx-launch-config understands the link's target.
 */
#pragma once

#include "slot.h"

JobPath pool_starting_link(const char *name);
JobPath pool_ready_link(const char *name);

/* Makes a member unavailable. The caller holds slot_lock(), and then hands the member over or stops it.
 * Returns 1 if it was ready, 0 if it was not, and -ENOENT if no unit of that name waits in the pool. */
int pool_withdraw(const char *name, Slot *ret);
