/* The one interface to both VMMs. Only the folders firecracker/ and qemu/ know how their VMM is run.
 *
 * Both VMMs start in the same kind of jail: a small tmpfs in a mount namespace of its own, which holds the
 * files named below and a listening socket. The VMM connects to that socket for the link, and writes the
 * guest's console and its own errors to standard output. The paths are the same for every VM, because a
 * snapshot records them.
 *
 * Root starts a VMM, so `Vmm` holds only what a start needs. vmm-requirements.h has what is needed to choose
 * a VMM, and vmm-control.h has what is needed to save a guest. Neither is reachable from a `Vmm`. */
#pragma once

#include "settings.h"

#define VMM_KERNEL "kernel"
#define VMM_INITRD "initrd"
/* A restored guest has these two files in place of the kernel and the initrd. */
#define VMM_STATE "state"
#define VMM_MEMORY "memory"
/* What differs from VMM_MEMORY, if the guest was saved as a base and its changes. */
#define VMM_CHANGES "changes"
#define VMM_STATE_MAX (16 * MIB)
/* A file on the host's disk, for a VMM that needs one to save its guest's memory. */
#define VMM_DUMP "dump"
/* A folder that the VMM and its supervisor can both write to. */
#define VMM_CONTROL "control"
/* A FIFO in that folder, for a VMM that keeps its own messages apart from the guest's console. */
#define VMM_LOG "log"
/* Firecracker appends the vsock port to the socket name that it is given. */
#define VMM_LINK_SOCKET "link_1024"

/* A VMM may share the job's network namespace, where it needs only its TAP device. So it may open no socket
 * but AF_UNIX. */
#define VMM_REFUSED_SOCKETS "socket"

/* The guest tells its disks apart by the order in which they are attached, which is this order. */
typedef enum VmmDisk {
    VMM_DISK_BASE,
    VMM_DISK_SCRATCH,
    VMM_DISK_WORKSPACE,
    VMM_DISK_COUNT,
} VmmDisk;

extern const char *const vmm_disk_names[VMM_DISK_COUNT];

typedef struct Machine {
    uid_t uid;
    bool emulated, restored, has_network;
    bool has_changes; /* It is restored from VMM_CHANGES too. */
    /* The guest was saved with no CPU feature hidden. QEMU takes the features from its command line and not
     * from the saved state, and a guest that is using one cannot go on without it. */
    bool has_unmasked_cpu;
    /* The guest was saved without a balloon. QEMU restores a guest only onto the devices that it had. */
    bool lacks_balloon;
    unsigned vcpus;
    uint64_t memory;
    uint64_t disk_bandwidth, disk_iops; /* Each disk's limit for one second, or FOREVER. */
    uint64_t network_bandwidth;         /* Bytes a second in each direction, or FOREVER. */
    unsigned volumes;                   /* how many drives follow those of VmmDisk */
    unsigned writable_volumes;          /* a bit for each of them that is writable */
} Machine;

typedef struct Vmm {
    const char *name, *program;
    bool needs_dump;
    bool
        maps_changes; /* It reads VMM_CHANGES itself. Otherwise the supervisor writes them into its memory. */
    bool has_log;
    bool snapshot_resets_link;
    /* Returns the folder that is to become the jail's root. It is called as root in the VMM's process, once
     * an empty tmpfs is mounted on SBX_STAGE_DIR. */
    int (*locate_root)(char **ret_path, Error *error);
    /* Confines the process and runs the VMM. It is called as root, in the jail's root once that is filled,
     * and returns only on failure. */
    int (*exec)(const Machine *machine, Error *error);
} Vmm;

extern const Vmm vmm_firecracker, vmm_qemu;

const Vmm *vmm_by_name(const char *name);

/* Only root may be able to open /dev/kvm, so it finds this out for vmm_choose(). */
bool vmm_kvm_opens(void);

/* Returns the host memory that admission reserves for a sandbox. */
uint64_t vmm_room(const Vmm *vmm, const Machine *machine, bool has_grants);
/* If nobody has set DiskIOPS=, raises it so that it does not keep a guest from reaching DiskBandwidth=. */
void vmm_raise_default_iops(Settings *settings);
Machine vmm_machine(const Settings *settings, uid_t uid);

/* For the back ends. `link` is the name by which the agent knows the link's transport. */
char *vmm_kernel_arguments(const Machine *machine, const char *link);
