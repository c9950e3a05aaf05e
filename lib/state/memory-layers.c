#include "memory-layers.h"

static int add_part_of(MemoryRanges *to, const MemoryRange *range, uint64_t start, uint64_t end) {
    if (start >= end)
        return 0;
    uint64_t source = range->kind == RANGE_DATA ? range->source + (start - range->start) : 0;
    return memory_ranges_add(to, (MemoryRange){start, end - start, range->kind, source});
}

/* *next is the first range of `above` that can still reach this range or a later one. */
static int add_uncovered(MemoryRanges *to, const MemoryRange *range, const MemoryRanges *above,
                         size_t *next) {
    uint64_t start = range->start, end = memory_range_end(range);

    for (; *next < above->count && above->items[*next].start < end; (*next)++) {
        const MemoryRange *cover = &above->items[*next];

        int r = add_part_of(to, range, start, cover->start);
        if (r < 0)
            return r;
        if (memory_range_end(cover) > end)
            return 0;
        start = MAX(start, memory_range_end(cover));
    }
    return add_part_of(to, range, start, end);
}

int memory_ranges_uncovered(const MemoryRanges *below, const MemoryRanges *above, MemoryRanges *ret) {
    auto_ranges MemoryRanges uncovered = {0};
    size_t next = 0;

    for (size_t i = 0; i < below->count; i++) {
        int r = add_uncovered(&uncovered, &below->items[i], above, &next);
        if (r < 0)
            return r;
    }
    *ret = uncovered;
    uncovered = (MemoryRanges){0};
    return 0;
}

int memory_ranges_unite(const MemoryRanges *first, const MemoryRanges *second, MemoryRanges *ret) {
    auto_ranges MemoryRanges united = {0};
    size_t i = 0, j = 0;

    while (i < first->count || j < second->count) {
        bool takes_first = j == second->count;
        if (i < first->count && j < second->count)
            takes_first = first->items[i].start < second->items[j].start;
        int r = memory_ranges_add(&united, takes_first ? first->items[i++] : second->items[j++]);
        if (r < 0)
            return r;
    }
    *ret = united;
    united = (MemoryRanges){0};
    return 0;
}

uint64_t memory_ranges_size(const MemoryRanges *ranges, RangeKind kind) {
    uint64_t size = 0;

    for (size_t i = 0; i < ranges->count; i++)
        if (ranges->items[i].kind == kind)
            size += ranges->items[i].size;
    return size;
}

static int visit_base(const LayeredMemory *memory, uint64_t start, uint64_t end, MemoryPieceVisitor *visitor,
                      void *userdata) {
    return start < end ? visitor(memory->base, start, end, start, userdata) : 0;
}

int memory_layers_visit(const LayeredMemory *memory, MemoryPieceVisitor *visitor, void *userdata) {
    uint64_t done = 0;

    for (size_t i = 0; i < memory->ranges->count; i++) {
        const MemoryRange *range = &memory->ranges->items[i];

        int r = visit_base(memory, done, range->start, visitor, userdata);
        if (r < 0)
            return r;
        done = memory_range_end(range);
        if (range->kind != RANGE_DATA)
            continue;
        r = visitor(memory->changes, range->source, range->source + range->size, range->start, userdata);
        if (r < 0)
            return r;
    }
    return visit_base(memory, done, memory->size, visitor, userdata);
}
