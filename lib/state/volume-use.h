/* Who uses a volume, and whether another sandbox may have it: any number of readers, or one writer.
 *
 * No record says that a volume is taken, so none can go stale. A running sandbox has it for as long as
 * systemd keeps the job's JOB_VOLUMES, and a saved guest for as long as it is stored. A saved guest has a
 * copy of each writable volume, except that a pause keeps the volume itself. A member of the pool has mounted
 * nothing, and does not count. An answer is certain only under slot_lock(). */
#pragma once

#include "volume.h"

/* The supervisor of a sandbox with volumes makes this mark in its folder for saves when it begins to end. */
#define MARK_ENDING "ending"

/* Appends the uses by running sandboxes, and by the saved guests in one owner's folder. Each is an object
 * with the members volume and owner, which name the volume, and kind, name and read_only. */
int volume_uses_list(int folder, json_t *uses);
bool volume_use_is_of(const json_t *use, uid_t owner, const char *name);

/* The remaining functions are for a process that can enter SBX_SNAPSHOTS_DIR. */

/* Fails with the reason volume_in_use if the volume cannot be had in that way. Removing it takes the same as
 * writing to it. The result is -EAGAIN if the user in the way is a sandbox that is about to end, and
 * otherwise -EBUSY. `job` is the sandbox that asks, whose own pause is not in its way, or "". */
int volume_check_free(uid_t owner, const char *name, bool read_only, const char *job, Error *error);
/* Checks that each attachment's volume is still the same one, and is free. */
int attachments_check_free(const json_t *attachments, const char *job, Error *error);
/* The same, and that the guest can mount each as it was planned. */
int attachments_check_ready(const json_t *attachments, const char *job, Error *error);

/* Whether a member of the pool may be handed out. The caller holds slot_lock() until the member's slot says
 * that it has left the pool. */
bool volumes_allow_hand_out(const char *member);
