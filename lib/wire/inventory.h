/* The inventory of a workspace: the paths that it started with, by which its deletions are found.
 *
 * It is kept on the workspace's disk, so that it goes with every snapshot and outlives the VM. It has the
 * entries of a deletion list, in blocks that belong to no file. A header says where they are. That is in the
 * disk's first 1K, which ext4 leaves to a boot loader. The guest's root can change both, but could as well
 * lie about its deletions in any other way. */
#pragma once

#include "deletion-list.h"

/* Marks a disk as having the inventory that is at that place. With a size of 0, the workspace started empty.
 */
int inventory_write_header(int disk, uint64_t offset, uint64_t size, bool is_partial);

/* Returns 1 if the workspace still has that entry, 0 if it does not, and a negative errno if that is not
 * known. `path` starts at the folder of the results, and ends in a slash if it must be a folder. */
typedef int PresenceCheck(const char *path, void *userdata);

/* Adds the entries below `folder` that are gone. `folder` is "" for the whole workspace, and otherwise has no
 * slash at either end. A disk with no valid inventory makes the list partial. */
void inventory_find_deletions(int disk, const char *folder, PresenceCheck *check, void *userdata,
                              DeletionList *list);
