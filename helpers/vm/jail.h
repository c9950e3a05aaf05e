/* Starting the VMM in its jail, as root. */
#pragma once

#include "spec.h"

/* The descriptors through which the supervisor deals with a jailed VMM. */
typedef struct Jail {
    int unit_cgroup;
    int kill_switch; /* cgroup.kill of the VMM's own cgroup. */
    int pidfd;
    int console;       /* A pipe from the VMM's standard output and error. */
    int link_listener; /* It is listening once `report` has reached its end. */

    /* The child sends a message with a descriptor of VMM_CONTROL, and an error if it fails. The socket closes
     * when the child runs the VMM, so everything on it was sent by this program. */
    int report;
} Jail;

#define JAIL_EMPTY ((Jail){-1, -1, -1, -1, -1, -1})

/* Returns the child's pid as soon as it exists. The child then builds the jail and becomes the VMM. */
int jail_spawn_vmm(const Spec *spec, const Machine *machine, Jail *jail, Error *error);
