/* Controlling a VMM that runs. These operations read what the VMM says, and a VMM may be hostile, so they are
 * apart from vmm.h and are never linked into code that runs as root. */
#pragma once

#include "vmm.h"

/* The supervisor's descriptors: a pidfd of the VMM, the folder VMM_CONTROL and the file VMM_DUMP. */
typedef struct VmmHandle {
    int process, control, dump;
} VmmHandle;

/* Each operation blocks until the VMM has answered. */
typedef struct VmmControl {
    /* Restores the saved guest. This is NULL for a VMM that does so by itself when it starts. */
    int (*load)(const VmmHandle *vmm, Error *error);
    /* Stops the guest, and saves nothing. */
    int (*stop)(const VmmHandle *vmm, Error *error);
    /* Stops the guest, and writes its state and its memory to two empty files. */
    int (*save)(const VmmHandle *vmm, uint64_t memory, int to_state, int to_memory, Error *error);
    /* Lets the guest run again. `saved` is false after stop(), and if a save was cut short or never began. */
    int (*resume)(const VmmHandle *vmm, bool saved, Error *error);
} VmmControl;

const VmmControl *vmm_control_for(const Vmm *vmm);
