/* Controlling a VMM that runs. These operations read what the VMM says, and a VMM may be hostile, so they are
 * apart from vmm.h and are never linked into code that runs as root. */
#pragma once

#include "vmm.h"

/* The supervisor's descriptors: a pidfd of the VMM, the folder VMM_CONTROL and the file VMM_DUMP. */
typedef struct VmmHandle {
    int process, control, dump;
    const Machine *machine; /* what the VMM runs */
} VmmHandle;

/* How a VMM keeps its guest's memory in its own address space. Offsets are into the plain image. */
typedef struct VmmMemoryLayout {
    uint64_t low_max; /* The most that is in the first mapping. The rest is in a second one. */
    /* Bytes by which the first mapping can be recognised, if the VMM has any. */
    uint64_t low_mark_at;
    char low_mark[8];
    /* The VMM writes a clone's new identity here as it loads the guest, so saved changes must not. */
    uint64_t vmm_area_start, vmm_area_size;
} VmmMemoryLayout;

/* Each operation blocks until the VMM has answered. */
typedef struct VmmControl {
    VmmMemoryLayout memory;
    /* Saving the state also syncs every disk, while the guest stands still. */
    bool save_syncs_disks;
    /* Restores the saved guest, and calls `before_start` just before it runs. This is NULL for a VMM that
     * restores its guest by itself when it starts. */
    int (*load)(const VmmHandle *vmm, int (*before_start)(Error *error), Error *error);
    /* Stops the guest, and saves nothing. */
    int (*stop)(const VmmHandle *vmm, Error *error);
    /* Stops the guest, and writes only its state to an empty file. A VMM that cannot gives -EOPNOTSUPP. */
    int (*save_state)(const VmmHandle *vmm, int to_state, Error *error);
    /* Stops the guest, and writes its state and its memory to two empty files. */
    int (*save)(const VmmHandle *vmm, uint64_t memory, int to_state, int to_memory, Error *error);
    /* Lets the guest run again. `saved` is false after stop(), and if a save was cut short or never began. */
    int (*resume)(const VmmHandle *vmm, bool saved, Error *error);
} VmmControl;

const VmmControl *vmm_control_for(const Vmm *vmm);
