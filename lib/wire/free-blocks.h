/* The payload of an agent's TRIM frame: ranges of one disk's blocks that its file system does not use.
 *
 * A range is two little-endian numbers of 32 bits, its first block and its count of blocks. The ranges ascend
 * and do not overlap. A list of FREE_RANGES_MAX of them may have been cut short. */
#pragma once

#include <endian.h>

#include "link.h"

#define FREE_BLOCK_SIZE (4 * KIB)

typedef struct FreeRange {
    uint32_t first_le, count_le;
} FreeRange;

#define FREE_RANGES_MAX (LINK_CHUNK / sizeof(FreeRange))

/* Both are in bytes. */
static inline uint64_t free_range_start(FreeRange range) {
    return (uint64_t)le32toh(range.first_le) * FREE_BLOCK_SIZE;
}

static inline uint64_t free_range_end(FreeRange range) {
    return free_range_start(range) + (uint64_t)le32toh(range.count_le) * FREE_BLOCK_SIZE;
}
