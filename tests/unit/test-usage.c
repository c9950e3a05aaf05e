/* A sandbox's totals, the bounds on its guest's figures, and the registry's columns for both. */
#include "client-guest-usage.h"
#include "registry.h"
#include "test.h"
#include "usage-store.h"

static Usage random_usage(unsigned short seed[static 3]) {
    Usage usage;

    random_bytes(seed, &usage, sizeof usage);
    for (UsageKind kind = 0; kind < USAGE_KIND_COUNT; kind++)
        usage.of[kind] >>= 1 + random_below(seed, 8) * 8;
    return usage;
}

static void a_total_never_falls_or_overflows_and_survives_being_stored(void **state) {
    unsigned short seed[3] = {1, 2, 3};

    for (int round = 0; round < 200; round++) {
        Usage total = {0};

        for (int runs = 0; runs < 20; runs++) {
            Usage before = total, run = random_usage(seed);

            usage_add(&total, &run);
            for (UsageKind kind = 0; kind < USAGE_KIND_COUNT; kind++)
                assert_in_range(total.of[kind], MAX(before.of[kind], run.of[kind]), INT64_MAX);
            auto_json json_t *stored = usage_to_json(&total);
            Usage read_back = usage_from_json(stored);
            assert_memory_equal(&read_back, &total, sizeof total);
        }
    }
}

static void counters_come_from_the_cgroup_and_peaks_do_not_add_up(void **state) {
    auto_json json_t *earlier = json_of("{'cpu_usec': 5, 'memory_peak_bytes': 900, 'io_read_bytes': -1}");
    static const char io[] = "8:0 rbytes=1 wbytes=20\n8:16 rbytes=2 wbytes=30\n";
    uint64_t memory = 0;

    assert_ok(file_replace(AT_FDCWD, "cpu.stat", 0644, BYTES("usage_usec 70\nuser_usec 60\n")));
    assert_ok(file_replace(AT_FDCWD, "memory.peak", 0644, BYTES("800\n")));
    assert_ok(file_replace(AT_FDCWD, "io.stat", 0644, BYTES(io)));
    Usage total = usage_from_json(earlier), run = usage_of_live_run(AT_FDCWD, NULL);
    usage_add(&total, &run);
    auto_json json_t *shown = usage_to_json(&total);
    assert_json(shown,
                "{'cpu_usec': 75, 'memory_peak_bytes': 900, 'io_read_bytes': 3, 'io_written_bytes': 50,"
                " 'running_usec': 0}");

    assert_int_equal(usage_read_memory(AT_FDCWD, &memory), -ENOENT);
    assert_ok(file_replace(AT_FDCWD, "memory.current", 0644, BYTES("700\n")));
    assert_ok(usage_read_memory(AT_FDCWD, &memory));
    assert_int_equal(memory, 700);
}

static void no_part_of_a_guests_figures_is_above_its_total(void **state) {
    static const char claims[] = "memory_total_bytes=999\0memory_used_bytes=500\0memory_cache_bytes=7\0"
                                 "disk_total_bytes=10\0disk_used_bytes=11\0"
                                 "workspace_total_bytes=999\0workspace_used_bytes=998";
    Frame record = {.size = sizeof claims, .payload = (const uint8_t *)claims};

    auto_json json_t *usage = guest_usage_parse(&record, 100, 200);
    assert_json(usage, "{'memory_total_bytes': 100, 'memory_used_bytes': 100, 'memory_cache_bytes': 7,"
                       " 'disk_total_bytes': 10, 'disk_used_bytes': 10,"
                       " 'workspace_total_bytes': 200, 'workspace_used_bytes': 200}");
    for (record.size = 0; record.size < sizeof claims; record.size++)
        assert_null(guest_usage_parse(&record, 100, 200));
}

static void make_released_registry(void) {
    auto_free char *script = NULL;
    auto_sql Sql sql = {0};
    Error error = {0};

    assert_ok(file_read(AT_FDCWD, TEST_DATA "/registry-format-1/api.sql", MIB, &script, NULL));
    assert_accepted(sql_open_sqlite("api.db", false, &sql, &error), &error);
    assert_accepted(sql.driver->script(&sql, script, &error), &error);
}

/* The tenant's two keys were both valid from the time 30 to the time 40. */
static void a_released_row_gets_its_key_only_if_that_is_certain(void **state) {
    ON_EXIT(service_done) Service service;
    auto_json json_t *rows = NULL;
    Error error = {0};
    Sql *sql;

    make_released_registry();
    service_init(&service, ".");
    assert_accepted(registry_open(&service, &sql, &error), &error);
    assert_accepted(sql_rows(sql, &rows, &error, "SELECT id, key FROM resources ORDER BY seq"), &error);
    assert_json(rows, "[{'id': 'sb_before', 'key': 'key_old'}, {'id': 'sb_during', 'key': null},"
                      " {'id': 'snap_after', 'key': 'key_new'}]");
}

static void the_registry_keeps_the_highest_of_each_figure(void **state) {
    auto_json json_t *row = json_of("{'id': 'sb_before'}");
    Usage first = {.of = {[USAGE_CPU] = 9, [USAGE_READ] = 1}}, second = {.of = {[USAGE_READ] = 2}};
    ON_EXIT(service_done) Service service;
    Error error = {0};

    make_released_registry();
    service_init(&service, ".");
    assert_accepted(usage_merge(&service, row, &first, &error), &error);
    assert_accepted(usage_merge(&service, row, &second, &error), &error);
    assert_int_equal(second.of[USAGE_CPU], 9);
    assert_int_equal(second.of[USAGE_READ], 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_total_never_falls_or_overflows_and_survives_being_stored),
        SCRATCH_TEST(counters_come_from_the_cgroup_and_peaks_do_not_add_up),
        cmocka_unit_test(no_part_of_a_guests_figures_is_above_its_total),
        SCRATCH_TEST(a_released_row_gets_its_key_only_if_that_is_certain),
        SCRATCH_TEST(the_registry_keeps_the_highest_of_each_figure),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
