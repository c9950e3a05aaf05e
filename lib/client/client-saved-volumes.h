/* Opens the disks of a snapshot's volumes, for an export. */
#pragma once

#include "volume.h"

typedef struct SavedVolumes {
    int disks[VOLUME_MOUNTS_MAX]; /* They are read-only, and in the order of the snapshot's attachments. */
    size_t count;
} SavedVolumes;

/* `info` is the record of the caller's snapshot. After a failure, `volumes` must still be freed. */
int client_open_saved_volumes(int snapshot, const json_t *info, SavedVolumes *volumes, Error *error);
void saved_volumes_done(SavedVolumes *volumes);
