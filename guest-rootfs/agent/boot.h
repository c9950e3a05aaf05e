/* Takes a guest from its initramfs to a complete system that has no identity yet. */
#pragma once

#include "base.h"

int boot_guest(Error *error);
/* Whether the disks come from a snapshot. The boot then leaves alone what the first boot wrote to them,
 * because the workload may have edited that, and the disks may be full. */
bool boot_has_used_disks(void);
/* Returns a descriptor of the scratch disk's file system, which no path reaches after the boot. */
int boot_scratch_fd(void);
/* The same for the image's file system. */
int boot_base_fd(void);
