/* The guest's volumes. They are mounted at the claim, so a template or a member of the pool has read nothing
 * of them. */
#pragma once

#include "link.h"

/* Mounts the volumes that the claim lists. A guest that was saved with them mounted keeps those mounts. */
int volumes_mount(const Frame *claim, Error *error);

/* Writes everything to the writable volumes, and holds back further writes until volumes_thaw(). Each disk is
 * then a clean file system, which needs no recovery if the guest never runs again. */
int volumes_freeze(Error *error);
/* The same, as the sandbox ends. It also fails if any earlier write to a volume has failed. */
int volumes_finish(const Frame *order, Error *error);
/* For a restored guest. Fails if a disk is not the one that was saved with it. */
int volumes_check_unchanged(Error *error);
void volumes_thaw(void);

/* Opens the top folder of the writable volume on that drive, such as "volume0". *ret_is_frozen says whether
 * it stays frozen until volumes_thaw(). */
int volumes_open_writable(const char *drive, bool *ret_is_frozen);

/* A TreeWriter's `skips`, which leaves the volumes out of a tree. `top` is the path of that tree. */
bool volumes_skip(const char *path, bool is_folder, const void *top);
