#include "memory-map.h"

#include "vmm.h"

#define DELETED " (deleted)"
#define PRIVATE_AND_WRITABLE "rw-p"
/* The kernel shows a guest's memory and a thread's heap of glibc's as one mapping, if they are neighbours. */
#define HEAP_SIZE_MAX (64 * MIB)
/* No address space is larger, so sums of addresses and sizes below this cannot overflow. */
#define ADDRESS_MAX (UINT64_C(1) << 57)

typedef enum Backing {
    BACKING_OTHER,
    BACKING_ANONYMOUS,
    BACKING_BASE,
    BACKING_CHANGES,
} Backing;

typedef struct Mapping {
    uint64_t address, size, offset;
    Backing backing;
} Mapping;

static bool ends_with(const char *line, const char *end, const char *suffix) {
    size_t length = strlen(suffix);

    return (size_t)(end - line) >= length && memcmp(end - length, suffix, length) == 0;
}

static Backing backing_of(const char *line, const char *end) {
    if (ends_with(line, end, " 00:00 0 "))
        return BACKING_ANONYMOUS;
    if (ends_with(line, end, DELETED))
        end -= strlen(DELETED);
    if (ends_with(line, end, "/" VMM_MEMORY))
        return BACKING_BASE;
    return ends_with(line, end, "/" VMM_CHANGES) ? BACKING_CHANGES : BACKING_OTHER;
}

/* Parses "START-END PERMISSIONS OFFSET DEVICE INODE PATH". */
static Mapping parse_line(const char *line, const char *end) {
    static const char permissions[] = " " PRIVATE_AND_WRITABLE " ";
    char *rest;

    uint64_t start = strtoull(line, &rest, 16);
    if (*rest != '-')
        return (Mapping){0};
    uint64_t stop = strtoull(rest + 1, &rest, 16);
    if (start >= stop || stop > ADDRESS_MAX || strncmp(rest, permissions, strlen(permissions)) != 0)
        return (Mapping){0};
    uint64_t offset = strtoull(rest + strlen(permissions), NULL, 16);
    if (offset > ADDRESS_MAX || (start | stop | offset) % host_page_size() != 0)
        return (Mapping){0};
    return (Mapping){start, stop - start, offset, backing_of(line, end)};
}

/* Moves *text past the next mapping that could be a guest's memory. Returns false at the end. */
static bool next_mapping(const char **text, Mapping *ret) {
    for (;;) {
        const char *line = *text, *end = strchr(line, '\n');
        if (!end)
            return false;
        *text = end + 1;
        *ret = parse_line(line, end);
        if (ret->backing != BACKING_OTHER)
            return true;
    }
}

/* Any piece of the base that is still mapped tells where its region begins. All must agree. */
static int locate_restored(const char *text, MemoryRegion *region) {
    Mapping mapping;

    while (next_mapping(&text, &mapping)) {
        if (mapping.backing != BACKING_BASE)
            continue;
        if (mapping.offset >= region->start + region->size || mapping.offset + mapping.size <= region->start)
            continue;
        uint64_t address = mapping.address + region->start - mapping.offset;
        if (address > ADDRESS_MAX || (region->address != 0 && region->address != address))
            return -ENODATA;
        region->address = address;
    }
    return region->address != 0 ? 0 : -ENODATA;
}

/* A booted guest's memory is the one anonymous mapping of its size. Where the VMM has made two, the kernel
 * has put the second just below the first, and shows them as one. `slack` is how much else that
 * mapping may have at its end. */
static int locate_booted(const char *text, uint64_t slack, MemoryMap *map) {
    uint64_t size = map->low.size + map->high.size;
    unsigned candidates = 0;
    Mapping mapping;

    while (next_mapping(&text, &mapping)) {
        if (mapping.backing != BACKING_ANONYMOUS || mapping.size < size || mapping.size - size > slack)
            continue;
        candidates++;
        map->is_guessed = map->high.size > 0 || mapping.size > size;
        map->high.address = mapping.address;
        map->low.address = mapping.address + map->high.size;
    }
    return candidates == 1 ? 0 : -ENODATA;
}

static int locate(const char *text, bool restored, MemoryMap *map) {
    if (!restored)
        return locate_booted(text, 0, map) >= 0 ? 0 : locate_booted(text, HEAP_SIZE_MAX, map);
    int r = locate_restored(text, &map->low);
    if (r < 0 || map->high.size == 0)
        return r;
    return locate_restored(text, &map->high);
}

/* Also checks that the mappings cover the region without a gap. */
static int list_anonymous(const char *text, const MemoryRegion *region, MemoryRanges *anonymous) {
    uint64_t done = region->address, end = region->address + region->size;
    Mapping mapping;

    while (done < end && next_mapping(&text, &mapping)) {
        uint64_t stop = MIN(mapping.address + mapping.size, end);
        if (stop <= done)
            continue;
        if (mapping.address > done)
            return -ENODATA;
        if (mapping.backing == BACKING_ANONYMOUS) {
            MemoryRange range = {region->start + (done - region->address), stop - done, RANGE_FREED};
            int r = memory_ranges_add(anonymous, range);
            if (r < 0)
                return r;
        }
        done = stop;
    }
    return done == end ? 0 : -ENODATA;
}

int memory_map_parse(const char *text, uint64_t size, uint64_t low_max, bool restored, MemoryMap *ret) {
    uint64_t low_size = MIN(size, low_max);
    ON_EXIT(memory_map_done) MemoryMap map = {.low = {0, low_size}, .high = {low_size, size - low_size}};

    int r = locate(text, restored, &map);
    if (r < 0)
        return r;
    r = list_anonymous(text, &map.low, &map.anonymous);
    if (r < 0)
        return r;
    r = list_anonymous(text, &map.high, &map.anonymous);
    if (r < 0)
        return r;
    *ret = map;
    map = (MemoryMap){0};
    return 0;
}

void memory_map_done(MemoryMap *map) {
    memory_ranges_done(&map->anonymous);
}
