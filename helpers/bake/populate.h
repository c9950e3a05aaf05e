/* Copying a folder to an empty ext4 disk. */
#pragma once

#include "base.h"

/* Copies the current directory, which `label` names in errors. Every file gets the given owner, and a stamp
 * by which results can later be told from inputs. Fails if a file changes while it is read. */
int populate_disk(int disk, const char *label, uid_t uid, gid_t gid, Error *error);
/* The same for a volume. With a NULL label it copies nothing, and only removes lost+found. */
int populate_volume(int disk, const char *label, Error *error);
