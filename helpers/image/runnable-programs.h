/* Finds out whether a guest could run anything from an imported tree. */
#pragma once

#include "base.h"

/* Whether the file is an ELF program for the guest's CPU, and the dynamic loader that it names exists. */
bool program_can_run(const char *path);

/* Whether any executable file below the process's root is such a program. A script does not count, because
 * it needs a program to interpret it. */
bool root_has_runnable_program(void);
