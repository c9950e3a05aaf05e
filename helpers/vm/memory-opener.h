/* Getting the supervisor the descriptors through which it saves and restores its guest's memory. */
#pragma once

#include "spec.h"

/* A descriptor that the job does not have is -1. */
typedef struct MemoryFiles {
    int base, changes; /* What a guest is restored from. Only some saves have changes. */
    /* The job has a hard link to the base. A symbolic link could lead to another file by the time of a save.
     */
    bool base_is_linked;

    /* The opener is a child that waits until the sending half of this socket is shut down. It then sends one
     * descriptor of the VMM's folder in /proc in each packet, and exits. If the supervisor has to write the
     * changes into the VMM, `maps` and a writable `mem` come first. `maps`, `pagemap` and `mem` follow. */
    int opener;
    pid_t opener_pid;
} MemoryFiles;

#define MEMORY_FILES_EMPTY ((MemoryFiles){.base = -1, .changes = -1, .opener = -1})

/* These two run as root. */
int memory_files_open(const char *job, MemoryFiles *files, Error *error);
int memory_opener_spawn(const Spec *spec, pid_t vmm, MemoryFiles *files);
