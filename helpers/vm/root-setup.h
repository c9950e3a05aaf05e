/* What sbx-vm does as root, and what it then hands over to its unprivileged part. */
#pragma once

#include "jail.h"
#include "memory-opener.h"
#include "spec.h"
#include "volume-mount.h"

#define PROXY_PROGRAM SBX_LIBEXEC_DIR "/sbx-proxy"
/* How much of a refused packet the filter logs: enough for the longest IP header and the ports. */
#define LOGGED_PACKET_SIZE 64

/* In these structures, a descriptor that the job does not need is -1. */
typedef enum GuestDisk {
    GUEST_DISK_SCRATCH,
    GUEST_DISK_WORKSPACE,
    GUEST_DISK_COUNT,
} GuestDisk;

typedef struct JobFiles {
    int run_data;           /* RUN_DATA in the run's record. A template has no record. */
    int saves;              /* The folder that a save is written to. */
    int scratch, workspace; /* Both disks, read-only. */
    int vmm_dump;
    int rehearsed_memory;            /* The memory file of a template that is being tried out. */
    int punchable[GUEST_DISK_COUNT]; /* Both disks again, for making holes where the guest has no files. */
    int volumes[VOLUME_MOUNTS_MAX];  /* As many as the machine has, each with the access of its drive. */
} JobFiles;

typedef struct JobNetwork {
    int proxy;         /* A socket on which sbx-proxy reports what it refused. */
    int filter_log;    /* A netlink socket that receives the packets that the job's filter refused. */
    int device_counts; /* /proc/self/net/dev, which Linux 6.1 cannot bind into the private root. */
    int gate; /* For a member of the pool, the socket that opens its filter. See NETWORK_GATE_PORT. */
} JobNetwork;

typedef struct Handover {
    Spec spec;
    Machine machine;
    usec_t started;
    JobFiles files;
    MemoryFiles memory;
    JobNetwork network;
    Jail jail;
    int control_listener;
    int receiver; /* The connection to the process that writes Results=. */

    /* A guest that has run a workload brings the saved supervisor state. Any other guest may be sent a
     * new workspace. */
    int saved_sandbox, saved_executions;
    int writable_workspace;
    int pause; /* For a rollback, the folder of the sandbox's pause. The saved state above is the snapshot's.
                */
} Handover;

#define HANDOVER_EMPTY                                                                                       \
    ((Handover){.files = {-1, -1, -1, -1, -1, -1, {-1, -1}},                                                 \
                .memory = MEMORY_FILES_EMPTY,                                                                \
                .network = {.proxy = -1, .device_counts = -1, .gate = -1},                                   \
                .jail = JAIL_EMPTY,                                                                          \
                .control_listener = -1,                                                                      \
                .receiver = -1,                                                                              \
                .saved_sandbox = -1,                                                                         \
                .saved_executions = -1,                                                                      \
                .pause = -1,                                                                                 \
                .writable_workspace = -1})

/* Fills in the rest of a Handover that has its spec. After a failure, what was opened so far stays in it. */
int root_set_up(Handover *handover, Error *error);
