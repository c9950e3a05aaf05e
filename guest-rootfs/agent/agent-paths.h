/* Paths in the guest that several of the agent's files use. */
#pragma once

#define CGROUP_ROOT "/sys/fs/cgroup"
#define WORKSPACE "/workspace"

/* The agent shares these with the workload. sbx.clone(7) describes them. */
#define SHARED_DIR "/run/sbx"
#define HOOKS_DIR SHARED_DIR "/clone.d"
#define PYTHON_DIR SHARED_DIR "/python"
#define NODE_DIR SHARED_DIR "/node"
#define GENERATION_FILE SHARED_DIR "/generation"
#define RESEED_SOCKET SHARED_DIR "/reseed.sock"
/* A Node.js process that can be reseeded has a thread of this name. */
#define RESEEDER_THREAD_NAME "sbx-reseed"

/* The host attaches the disks in this order. */
#define BASE_DISK "/dev/vda"
#define SCRATCH_DISK "/dev/vdb"
#define WORKSPACE_DISK "/dev/vdc"
#define DISK_PREFIX "/dev/vd"
#define FIRST_VOLUME_LETTER 'd'
