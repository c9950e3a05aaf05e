#include "memory-changes.h"

#include "file.h"

#define MAGIC "sbxmem\n"
#define VERSION 1

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the structures are stored as they are in memory");

typedef struct Header {
    char magic[sizeof MAGIC];
    uint64_t version;
    uint64_t memory;
    uint64_t table_start, range_count;
} Header;

void memory_ranges_done(MemoryRanges *ranges) {
    free(ranges->items);
    *ranges = (MemoryRanges){0};
}

static bool continues(const MemoryRange *last, const MemoryRange *next) {
    if (last->kind != next->kind || memory_range_end(last) != next->start)
        return false;
    return next->kind != RANGE_DATA || last->source + last->size == next->source;
}

int memory_ranges_add(MemoryRanges *ranges, MemoryRange range) {
    if (range.size == 0)
        return 0;
    if (ranges->count > 0 && continues(&ranges->items[ranges->count - 1], &range)) {
        ranges->items[ranges->count - 1].size += range.size;
        return 0;
    }
    if (ranges->count == MEMORY_RANGES_MAX)
        return -E2BIG;
    if (ranges->count == ranges->capacity) {
        size_t capacity = MAX(2 * ranges->capacity, 256);
        MemoryRange *items = reallocarray(ranges->items, capacity, sizeof *items);
        if (!items)
            return -ENOMEM;
        ranges->items = items;
        ranges->capacity = capacity;
    }
    ranges->items[ranges->count++] = range;
    return 0;
}

static int read_exactly(int fd, void *data, size_t size, uint64_t offset) {
    ssize_t n = pread(fd, data, size, (off_t)offset);
    if (n < 0)
        return -errno;
    return (size_t)n == size ? 0 : -EBADMSG;
}

static int read_header(int fd, uint64_t memory, Header *header) {
    struct stat st;

    if (fstat(fd, &st) < 0)
        return -errno;
    int r = read_exactly(fd, header, sizeof *header, 0);
    if (r < 0)
        return r;
    if (memcmp(header->magic, MAGIC, sizeof header->magic) != 0)
        return -EBADMSG;
    if (header->version != VERSION)
        return -EPROTO;
    if (header->memory != memory || header->range_count > MEMORY_RANGES_MAX)
        return -EBADMSG;
    if (header->table_start > (uint64_t)st.st_size)
        return -EBADMSG;
    if ((uint64_t)st.st_size - header->table_start != header->range_count * sizeof(MemoryRange))
        return -EBADMSG;
    return 0;
}

static bool is_whole_pages_within(uint64_t start, uint64_t size, uint64_t lowest, uint64_t end) {
    if (start % MEMORY_PAGE != 0 || size % MEMORY_PAGE != 0 || size == 0)
        return false;
    return start >= lowest && start <= end && size <= end - start;
}

static bool ranges_are_valid(const MemoryRanges *ranges, const Header *header) {
    uint64_t next_start = 0;

    for (size_t i = 0; i < ranges->count; i++) {
        const MemoryRange *range = &ranges->items[i];

        if (!is_whole_pages_within(range->start, range->size, next_start, header->memory))
            return false;
        next_start = memory_range_end(range);
        if (range->kind == RANGE_DATA) {
            if (!is_whole_pages_within(range->source, range->size, MEMORY_CHANGES_DATA_START,
                                       header->table_start))
                return false;
        } else if (range->kind >= RANGE_KIND_COUNT || range->source != 0) {
            return false;
        }
    }
    return true;
}

int memory_changes_read(int fd, uint64_t memory, MemoryRanges *ret) {
    auto_ranges MemoryRanges ranges = {0};
    Header header = {0};

    int r = read_header(fd, memory, &header);
    if (r < 0)
        return r;
    ranges.count = header.range_count;
    ranges.capacity = MAX(ranges.count, 1);
    ranges.items = calloc(ranges.capacity, sizeof *ranges.items);
    if (!ranges.items)
        return -ENOMEM;
    r = read_exactly(fd, ranges.items, ranges.count * sizeof *ranges.items, header.table_start);
    if (r < 0)
        return r;
    if (!ranges_are_valid(&ranges, &header))
        return -EBADMSG;

    *ret = ranges;
    ranges = (MemoryRanges){0};
    return 0;
}

int memory_changes_write(int fd, uint64_t memory, const MemoryRanges *ranges, uint64_t data_end) {
    Header header = {MAGIC, VERSION, memory, data_end, ranges->count};
    size_t table_size = ranges->count * sizeof *ranges->items;

    if (ftruncate(fd, (off_t)(data_end + table_size)) < 0)
        return -errno;
    int r = pwrite_all(fd, ranges->items, table_size, data_end);
    if (r < 0)
        return r;
    return pwrite_all(fd, &header, sizeof header, 0);
}
