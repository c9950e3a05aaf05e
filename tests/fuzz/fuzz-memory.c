/* A saved guest's changes, which a supervisor wrote, and the list of a VMM's mappings. */
#include "fuzz.h"
#include "memory-layers.h"
#include "memory-map.h"

#define MEMORY (4 * MIB)
#define HEADER_SIZE 40
#define DATA_END (MEMORY_CHANGES_DATA_START + 16 * MEMORY_PAGE)

static int check_piece(int fd, uint64_t start, uint64_t end, uint64_t at, void *userdata) {
    uint64_t *done = userdata;

    REQUIRE(start < end && at >= *done && end - start <= MEMORY - at);
    REQUIRE(fd < 0 || (start >= MEMORY_CHANGES_DATA_START && end <= DATA_END + 64 * KIB));
    *done = at + (end - start);
    return 0;
}

/* The input is the header and the table. The pages between them are a hole. */
static void fuzz_changes(Input input) {
    auto_close int fd = memory_file(take_bytes(&input, HEADER_SIZE));
    auto_ranges MemoryRanges ranges = {0}, uncovered = {0};
    uint64_t done = 0;

    REQUIRE(pwrite_all(fd, input.at, MIN(input.left, 64 * KIB), DATA_END) >= 0);
    if (memory_changes_read(fd, MEMORY, &ranges) < 0)
        return;
    REQUIRE(memory_layers_visit(&(LayeredMemory){-1, fd, MEMORY, &ranges}, check_piece, &done) >= 0);
    REQUIRE(memory_ranges_uncovered(&ranges, &ranges, &uncovered) >= 0 && uncovered.count == 0);
}

static void fuzz_maps(Input input) {
    uint8_t options = take_byte(&input);
    auto_free char *text = input_text(input);
    ON_EXIT(memory_map_done) MemoryMap map = {0};
    uint64_t done = 0;

    if (memory_map_parse(text, MEMORY, options & 2 ? 3 * MIB : UINT64_MAX, options & 1, &map) < 0)
        return;
    REQUIRE(map.low.size + map.high.size == MEMORY);
    for (size_t i = 0; i < map.anonymous.count; i++) {
        const MemoryRange *range = &map.anonymous.items[i];
        REQUIRE(range->start >= done && range->size <= MEMORY - range->start);
        done = memory_range_end(range);
    }
}

void fuzz_one(Input input) {
    fuzz_choose((const Parser[]){{'c', fuzz_changes}, {'m', fuzz_maps}, {0}}, input);
}
