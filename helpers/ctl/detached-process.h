/* Starts a process that survives whatever a client does to sbxctl's process group or to its children. */
#pragma once

#include "base.h"

/* Runs the function in a new session, as no process's child but init's. The process keeps only standard error
 * and the descriptors in `kept`, of which some may be -1. It has no interrupt descriptor, and ignores
 * SIGPIPE.
 */
int detached_process_start(void (*function)(void *userdata), void *userdata, const int *kept, size_t count);
