/* Laying one set of changes over another, and over their base. */
#pragma once

#include "memory-changes.h"

/* Returns the parts of `below` that no range of `above` covers. */
int memory_ranges_uncovered(const MemoryRanges *below, const MemoryRanges *above, MemoryRanges *ret);
/* Returns the ranges of two lists that do not overlap each other. */
int memory_ranges_unite(const MemoryRanges *first, const MemoryRanges *second, MemoryRanges *ret);
uint64_t memory_ranges_size(const MemoryRanges *ranges, RangeKind kind);

/* A guest's memory as a base and its changes. The descriptors and the ranges are borrowed. */
typedef struct LayeredMemory {
    int base, changes;
    uint64_t size;
    const MemoryRanges *ranges;
} LayeredMemory;

/* The bytes of `fd` from `start` to `end` belong at the offset `at` of the plain image. They may have holes.
 */
typedef int MemoryPieceVisitor(int fd, uint64_t start, uint64_t end, uint64_t at, void *userdata);

/* Visits the pieces of the plain image in ascending order. Whatever is not visited is zeroes. */
int memory_layers_visit(const LayeredMemory *memory, MemoryPieceVisitor *visitor, void *userdata);
