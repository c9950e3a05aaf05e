/* Lets a sandbox end before its disks are freed.
 *
 * Removing the last name of a large file takes as long as freeing its blocks and its cached pages. If a
 * descriptor is open, the name goes at once, and that work waits for the descriptor to be closed. So a
 * request process holds the files through the stop, and closes them after its reply. However the process
 * ends, the kernel frees them, and after a power cut the file system does. */
#pragma once

#include "base.h"

/* Holds each file in the folder. It reads none of them. */
void held_files_add(const char *folder);
/* Call this once the files have lost their names, and before the reply. A start that finds the host's disk
 * too full then waits for held_files_free(). */
void held_files_announce(void);
void held_files_free(void);
