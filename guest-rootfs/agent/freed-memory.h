/* Keeps memory that the guest has freed out of a save. */
#pragma once

#include "base.h"

/* Begins to count freed memory. /proc must be mounted. */
void freed_memory_watch(void);

/* Fills the memory that was freed of late with zeroes, which a save leaves out. The workload must be frozen.
 * It returns at once if little has been freed since the last call. A failure only makes the save larger. */
void freed_memory_wipe(usec_t deadline);
