/* Reading a guest's memory out of its VMM's process, and writing saved changes into it. */
#pragma once

#include "memory-map.h"
#include "memory-opener.h"

/* This is all that the opener does once it has given root up. Returns its exit code. */
int vmm_memory_send_descriptors(int socket, int process, bool writes_changes);

/* Takes the descriptors. */
void vmm_memory_init(const MemoryFiles *files);
void vmm_memory_done(void);
const MemoryFiles *vmm_memory_files(void);

/* Call this once the VMM has shown that it runs, and before reading anything from the guest. It takes the
 * opener's descriptors, and waits for the opener's exit. */
void vmm_memory_open(void);
/* It is false on a host that lets no process read another's memory. */
bool vmm_memory_is_open(void);

/* The rest block, and need a guest that stands still. */

/* Writes the saved changes into a VMM that has loaded their base. Call it only before vmm_memory_open(). */
int vmm_memory_apply_changes(Error *error);

int vmm_memory_locate(MemoryMap *ret);
/* Lists, as RANGE_DATA, the pages that the guest has written since it was booted or restored. */
int vmm_memory_find_written(const MemoryMap *map, MemoryRanges *ret);
int vmm_memory_read(const MemoryMap *map, uint64_t start, void *data, size_t size);
