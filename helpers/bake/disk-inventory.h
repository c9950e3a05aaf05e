/* Storing a workspace's inventory (inventory.h) on its disk. */
#pragma once

#include <ext2fs/ext2fs.h>

#include "deletion-list.h"

/* Returns 0, an errno or a code of libext2fs. An inventory that does not fit is left out, and marked as
 * partial, because a job that does not ask for its deletions has no need of it. */
errcode_t disk_inventory_write(ext2_filsys fs, int disk, const DeletionList *inventory);
