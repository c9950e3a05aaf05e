/* Running mkfs.ext4 on a file. */
#pragma once

#include "base.h"

#define DISK_BLOCK_SIZE (4 * KIB)
#define DISK_BYTES_FOR_EACH_INODE (8 * KIB)

/* Makes an empty file system. */
int make_file_system(int disk, Error *error);
/* The same with a journal, because a volume must outlast a VM that is killed. */
int make_volume_file_system(int disk, Error *error);
