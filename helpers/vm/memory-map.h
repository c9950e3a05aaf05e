/* Finding a guest's memory in the text of its VMM's /proc/PID/maps. A VMM decides what that text says, but a
 * lie can only spoil its own guest's save. */
#pragma once

#include "memory-changes.h"

/* A part of the guest's memory that is contiguous in the VMM. `start` is an offset into the plain image. */
typedef struct MemoryRegion {
    uint64_t start, size, address;
} MemoryRegion;

typedef struct MemoryMap {
    MemoryRegion low, high; /* `high` is empty unless the VMM splits the memory. */
    bool is_guessed;        /* The caller must confirm the place of the low region by its content. */
    /* The ranges that no file is mapped to, as RANGE_FREED. A page there that was not written holds nothing.
     */
    MemoryRanges anonymous;
} MemoryMap;

/* The low region has at most `low_max` of the `size` bytes. Returns -ENODATA unless the text shows
 * where all of the memory is. */
int memory_map_parse(const char *text, uint64_t size, uint64_t low_max, bool restored, MemoryMap *ret);
void memory_map_done(MemoryMap *map);
