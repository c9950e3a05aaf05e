/* What the host and the agent agree on about a volume's file system, which is ext4. */
#pragma once

/* A sandbox's user has this uid and gid on the disk, whichever it has in the guest. */
#define VOLUME_USER_ID 1000

/* Offsets from the start of the disk. Numbers there are little-endian. */
#define SUPERBLOCK_START 1024
#define SUPERBLOCK_MOUNT_COUNT (SUPERBLOCK_START + 0x34) /* 2 bytes */
#define SUPERBLOCK_INCOMPATIBLE_FEATURES (SUPERBLOCK_START + 0x60)
#define SUPERBLOCK_UUID (SUPERBLOCK_START + 0x68) /* 16 bytes */

/* This bit of the features is set while the file system is mounted for writing, unless it is frozen. */
#define SUPERBLOCK_NEEDS_RECOVERY 0x4
