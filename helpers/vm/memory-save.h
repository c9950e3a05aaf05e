/* Saving a guest's memory, either as a plain image or as its changes to the base that it was restored from.
 */
#pragma once

#include "base.h"

typedef struct MemorySave {
    int folder;
    uint64_t room;       /* How many bytes the files may take. */
    bool keeps_changes;  /* Whoever stores the save can take changes, and link their base. */
    bool is_short_lived; /* It is about to be thrown away, so no merge pays. */
    uint64_t clones;     /* How many clones are known to start from it. */
} MemorySave;

/* Returns the most room that a save of this guest may need, as far as that is known before it stops. */
uint64_t memory_save_worst_case(void);

/* Stops the guest, and writes the VMM's state and the pages that the guest has written. It blocks. */
int memory_save_write(const MemorySave *save, int to_state, Error *error);
/* Whether memory_save_finish() has work to do. */
bool memory_save_is_unfinished(int folder);
/* Adds what the save needs from the files that the guest was restored from. The guest may run meanwhile. It
 * blocks. Afterwards the folder has either PART_MEMORY or SNAPSHOT_CHANGES. */
int memory_save_finish(const MemorySave *save, Error *error);
