/* Notices that a disk ran full or failed while a command ran. */
#pragma once

#include "fields.h"

/* The state of the disks at one moment. */
typedef struct SpaceMark {
    uint64_t refusals;      /* How often a file system has returned ENOSPC. */
    uint64_t failed_writes; /* How often writing pages back to a disk has failed. */
    bool full;              /* A disk is full. This is checked only if the kernel cannot count refusals. */
    bool for_command;
} SpaceMark;

void space_watch(void);
/* A command's mark goes back to the last failed write that a command has reported. */
SpaceMark space_mark(bool for_command);
/* Adds "disk_full" and "write_failed" to an EXIT frame, for the time since the mark. Once a failed write has
 * made a volume read-only, it adds "volume_failed" for every command. */
void space_report(SpaceMark mark, Fields *exit);
