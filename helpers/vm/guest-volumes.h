/* The sandbox's volumes: having them mounted, copying them for a save, and having them flushed at the end. */
#pragma once

#include "link.h"
#include "outcome.h"
#include "snapshot.h"

/* Tells the agent where to mount them. It fails if the agent cannot. */
int guest_volumes_add_to_claim(Fields *claim, Error *error);
/* Adds the members "volumes" and, once the sandbox is ending, "volumes_flushed". */
void guest_volumes_describe(json_t *sandbox);
/* The sum of their sizes. */
uint64_t guest_volumes_size(void);

/* The most that guest_volumes_save() writes. */
uint64_t guest_volumes_save_size(SnapshotKind kind);
/* Copies the drives that a saved guest of that kind needs a copy of. The guest must be stopped. */
int guest_volumes_save(SnapshotKind kind);
void guest_volumes_remove_saved(void);

/* Takes the agent's answer to FREEZE, whether that was for a save or for the end. */
void guest_volumes_on_frozen(const Frame *done);
void guest_volumes_on_thaw(void);
/* Called when the sandbox begins to end. `was_running` says whether its guest can have written anything.
 * Returns whether the VMM is to live until the agent has answered FREEZE. */
bool guest_volumes_begin_flush(const Outcome *ending, bool was_running);
/* Called after that answer. Returns whether the VMM is to live on until `on_done` is called, so that the
 * volumes give the blocks of deleted files back. */
bool guest_volumes_begin_trim(void (*on_done)(void));
/* Whether the VMM still lives for either of the two. */
bool guest_volumes_are_flushing(void);
/* Stops waiting for them. */
void guest_volumes_end_flush(void);
/* Whether the sandbox has ended with a volume that may lack the guest's last writes. */
bool guest_volumes_flush_failed(void);

void guest_volumes_done(void);
