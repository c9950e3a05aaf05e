/* The pages in which a saved guest's memory differs from its base, which is a plain image of an earlier save.
 * sbx.snapshot(5) has the file's format.
 *
 * A supervisor wrote the file, so root never reads it. This code needs nothing but libc, because the library
 * that is preloaded into QEMU has it too. */
#pragma once

#include "base.h"

#define MEMORY_PAGE (4 * KIB)
/* The header takes as much as the largest page of any host, so that the pages after it can be mapped. */
#define MEMORY_CHANGES_DATA_START (64 * KIB)
/* It takes a guest of 16G, in which every other page has changed, to reach this. */
#define MEMORY_RANGES_MAX (UINT64_C(1) << 22)

typedef enum RangeKind {
    RANGE_DATA,
    RANGE_ZEROES,
    RANGE_FREED, /* The guest has no use for the content. It reads as zeroes wherever that costs nothing. */
    RANGE_KIND_COUNT,
} RangeKind;

/* The numbers are bytes, in whole pages. `start` is an offset into the plain image. */
typedef struct MemoryRange {
    uint64_t start, size;
    uint64_t kind;
    uint64_t source; /* For RANGE_DATA, where the file has the content. Otherwise it is 0. */
} MemoryRange;

/* The ranges are in ascending order, and do not overlap. A zeroed list is empty. */
typedef struct MemoryRanges {
    MemoryRange *items;
    size_t count, capacity;
} MemoryRanges;

#define auto_ranges ON_EXIT(memory_ranges_done)

static inline uint64_t memory_range_end(const MemoryRange *range) {
    return range->start + range->size;
}

/* It is a multiple of MEMORY_PAGE, which is the unit of the file's format. */
static inline size_t host_page_size(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

/* QEMU's library must not export these. */
#pragma GCC visibility push(hidden)

void memory_ranges_done(MemoryRanges *ranges);
/* Appends a range that lies after all others, and joins it to the last one if it continues that. An empty
 * range is ignored. More than MEMORY_RANGES_MAX give -E2BIG. */
int memory_ranges_add(MemoryRanges *ranges, MemoryRange range);

/* Reads and checks the ranges of a file that was saved from `memory` bytes. A damaged file gives -EBADMSG,
 * and one of a later version -EPROTO. */
int memory_changes_read(int fd, uint64_t memory, MemoryRanges *ret);
/* Completes a file whose pages end at `data_end`. */
int memory_changes_write(int fd, uint64_t memory, const MemoryRanges *ranges, uint64_t data_end);

#pragma GCC visibility pop
