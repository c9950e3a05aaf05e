/* A guest's memory as a base and its changes: the file, the layers, and finding the memory in a VMM. */
#include <sys/mman.h>

#include "memory-layers.h"
#include "memory-map.h"
#include "test.h"

#define PAGES 48
#define MEMORY (PAGES * MEMORY_PAGE)
#define ROUNDS 300

static int new_file(uint64_t size) {
    int fd = memfd_create("memory", MFD_CLOEXEC);

    assert_ok(fd);
    assert_ok(ftruncate(fd, (off_t)size));
    return fd;
}

/* Every page is known by its first byte. This appends random changes to a file, and applies them to a model.
 */
static MemoryRanges random_changes(unsigned short seed[static 3], int fd, uint64_t *data_end,
                                   uint8_t model[static PAGES]) {
    MemoryRanges ranges = {0};
    size_t kind = 0;

    for (size_t page = 0; page < PAGES; page++) {
        if (random_below(seed, 3) == 0)
            kind = random_below(seed, RANGE_KIND_COUNT + 2);
        if (kind >= RANGE_KIND_COUNT)
            continue;
        MemoryRange range = {page * MEMORY_PAGE, MEMORY_PAGE, kind};
        model[page] = 0;
        if (kind == RANGE_DATA) {
            model[page] = (uint8_t)(1 + random_below(seed, 255));
            range.source = *data_end;
            *data_end += MEMORY_PAGE;
            assert_ok(pwrite_all(fd, &model[page], 1, range.source));
        }
        assert_ok(memory_ranges_add(&ranges, range));
    }
    return ranges;
}

static int note_first_bytes(int fd, uint64_t start, uint64_t end, uint64_t at, void *userdata) {
    uint8_t *found = userdata;

    for (uint64_t done = 0; start + done < end; done += MEMORY_PAGE)
        assert_int_equal(pread(fd, &found[(at + done) / MEMORY_PAGE], 1, (off_t)(start + done)), 1);
    return 0;
}

static void one_layer_holds_the_changes_of_any_number_of_generations(void **state) {
    unsigned short seed[3] = {1, 7, 17};
    uint64_t data_end = MEMORY_CHANGES_DATA_START;
    auto_close int base = new_file(MEMORY), changes = new_file(0);
    auto_ranges MemoryRanges layer = {0};
    uint8_t model[PAGES], of_base[PAGES];

    random_bytes(seed, of_base, sizeof of_base);
    for (size_t page = 0; page < PAGES; page++)
        assert_ok(pwrite_all(base, &of_base[page], 1, page * MEMORY_PAGE));

    for (int round = 0; round < ROUNDS; round++) {
        auto_ranges MemoryRanges inherited = {0}, united = {0};
        uint8_t found[PAGES] = {0};

        if (round % 4 == 0) {
            memory_ranges_done(&layer);
            memcpy(model, of_base, sizeof model);
        }
        auto_ranges MemoryRanges own = random_changes(seed, changes, &data_end, model);
        assert_ok(memory_ranges_uncovered(&layer, &own, &inherited));
        assert_ok(memory_ranges_unite(&own, &inherited, &united));
        assert_ok(memory_changes_write(changes, MEMORY, &united, data_end));
        memory_ranges_done(&layer);
        assert_ok(memory_changes_read(changes, MEMORY, &layer));

        assert_ok(
            memory_layers_visit(&(LayeredMemory){base, changes, MEMORY, &layer}, note_first_bytes, found));
        assert_memory_equal(found, model, PAGES);
    }
}

static void a_range_outside_the_memory_or_the_file_is_refused(void **state) {
    const uint64_t page = MEMORY_PAGE, data = MEMORY_CHANGES_DATA_START;
    MemoryRange first = {page, page, RANGE_DATA, data};
    const MemoryRange bad[] = {
        {page, page, RANGE_ZEROES},
        {MEMORY, page, RANGE_ZEROES},
        {2 * page, -page, RANGE_FREED},
        {2 * page, 0, RANGE_FREED},
        {2 * page + 1, page, RANGE_FREED},
        {2 * page, page, RANGE_FREED, data},
        {2 * page, page, RANGE_KIND_COUNT},
        {2 * page, page, RANGE_DATA, 0},
        {2 * page, 2 * page, RANGE_DATA, data},
        {2 * page, page, RANGE_DATA, -page},
    };
    auto_close int fd = new_file(0);
    auto_ranges MemoryRanges read = {0};

    for (EACH(range, bad)) {
        assert_ok(memory_changes_write(fd, MEMORY, &(MemoryRanges){(MemoryRange[]){first, *range}, 2},
                                       data + page));
        assert_int_equal(memory_changes_read(fd, MEMORY, &read), -EBADMSG);
    }
    assert_ok(memory_changes_write(fd, MEMORY, &(MemoryRanges){&first, 1}, data + page));
    assert_int_equal(memory_changes_read(fd, 2 * MEMORY, &read), -EBADMSG);
    assert_ok(memory_changes_read(fd, MEMORY, &read));

    assert_ok(pwrite_all(fd, "\2", 1, 8));
    assert_int_equal(memory_changes_read(fd, MEMORY, &read), -EPROTO);
}

#define ANONYMOUS " rw-p 00000000 00:00 0 \n"
#define OF_FILE(offset, name) " rw-p " offset " fe:00 12      /" name "\n"

static void a_restored_guest_is_found_by_any_piece_of_its_base(void **state) {
    ON_EXIT(memory_map_done) MemoryMap map = {0};
    /* clang-format off */
    const char *text =
        "10000000-10100000" OF_FILE("00400000", "memory (deleted)")
        "10100000-10300000" ANONYMOUS
        "10300000-10310000" OF_FILE("00010000", "changes")
        "10310000-10600000" OF_FILE("00110000", "memory");
    /* clang-format on */

    assert_ok(memory_map_parse(text, 6 * MIB, 4 * MIB, true, &map));
    assert_int_equal(map.low.address, 0x10200000);
    assert_int_equal(map.high.address, 0x10000000);
    assert_int_equal(map.anonymous.count, 2);
    assert_memory_equal(map.anonymous.items,
                        ((MemoryRange[]){{0, MIB, RANGE_FREED}, {5 * MIB, MIB, RANGE_FREED}}),
                        2 * sizeof(MemoryRange));
}

static void a_booted_guest_is_the_one_mapping_of_its_size(void **state) {
    ON_EXIT(memory_map_done) MemoryMap map = {0};

    assert_ok(memory_map_parse("10000000-10100000" ANONYMOUS "20000000-20400000" ANONYMOUS, 4 * MIB,
                               UINT64_MAX, false, &map));
    assert_int_equal(map.low.address, 0x20000000);
    assert_false(map.is_guessed);
    assert_int_equal(memory_ranges_size(&map.anonymous, RANGE_FREED), 4 * MIB);
}

static void a_booted_guest_that_is_joined_to_a_heap_needs_confirming(void **state) {
    ON_EXIT(memory_map_done) MemoryMap map = {0};

    assert_ok(memory_map_parse("20000000-20421000" ANONYMOUS, 4 * MIB, 3 * MIB, false, &map));
    assert_true(map.is_guessed);
    assert_int_equal(map.high.address, 0x20000000);
    assert_int_equal(map.low.address, 0x20100000);
    assert_int_equal(memory_ranges_size(&map.anonymous, RANGE_FREED), 4 * MIB);
}

static void a_doubtful_map_is_refused(void **state) {
    const struct {
        bool restored;
        const char *text;
    } cases[] = {
        {false, ""},
        {false, "10000000-10400000" ANONYMOUS "20000000-20400000" ANONYMOUS},
        {false, "10000000-10400000 rw-s 00000000 00:00 0 \n"},
        {true, "10000000-10400000" ANONYMOUS},
        {true, "10000000-10300000" OF_FILE("00000000", "memory")},
        {true, "10000000-10100000" OF_FILE("00000000", "memory") "10100000-10400000" OF_FILE("0", "other")},
        {true, "10000000-10100000" OF_FILE("00000000", "memory") "10100000-10400000" OF_FILE("0", "memory")},
    };
    MemoryMap map;

    for (EACH(row, cases))
        assert_int_equal(memory_map_parse(row->text, 4 * MIB, UINT64_MAX, row->restored, &map), -ENODATA);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_layer_holds_the_changes_of_any_number_of_generations),
        cmocka_unit_test(a_range_outside_the_memory_or_the_file_is_refused),
        cmocka_unit_test(a_restored_guest_is_found_by_any_piece_of_its_base),
        cmocka_unit_test(a_booted_guest_is_the_one_mapping_of_its_size),
        cmocka_unit_test(a_booted_guest_that_is_joined_to_a_heap_needs_confirming),
        cmocka_unit_test(a_doubtful_map_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
