#include "test.h"

#include "ring.h"
#include "run-store.h"
#include "run.h"
#include "surplus-runs.h"

/* Records outlive an upgrade, so this one stays as it is when the format moves on. */
#define FORMAT_1 TEST_DATA "/run-format-1"

static void assert_ring(int run, uint32_t id, Stream stream, const char *expected, uint64_t end) {
    auto_close int fd = run_open_ring(run, id, stream);
    char text[64] = "";
    uint64_t offset = 0;

    assert_ok(ring_read(&(Ring){.fd = fd}, &offset, text, sizeof text - 1));
    assert_string_equal(text, expected);
    assert_int_equal(offset, end);
}

static void a_format_1_record_opens_whole(void **state) {
    auto_close int run = dir_open(AT_FDCWD, FORMAT_1);
    auto_json json_t *sandbox = NULL, *executions = NULL, *absent = NULL;
    Error error = {0};

    assert_true(run_wait_for_verdict(run, 0));
    assert_accepted(run_read(run, &sandbox, &error), &error);
    assert_json(sandbox,
                "{'format': 1, 'name': 'report', 'invocation': '0123456789abcdef0123456789abcdef',"
                " 'owner': 1000, 'created_usec': 1700000000000000, 'ended_usec': 1700000900000000,"
                " 'service_result': 'success', 'cpu_usec': 2500000, 'memory_peak_bytes': 150994944,"
                " 'io_read_bytes': 4096, 'io_written_bytes': 8192, 'image': 'python', 'vmm': 'firecracker',"
                " 'emulated': false, 'vcpus': 0.5, 'memory_bytes': 536870912, 'disk_bytes': 1073741824,"
                " 'network': 'none', 'status': 'vanished', 'reason': 'ttl', 'exit_code': null,"
                " 'signal': null, 'message': 'The sandbox is gone.', 'results': {'complete': true,"
                " 'salvaged': true, 'files': 2, 'bytes': 300, 'skipped': 1, 'message': ''}}");
    assert_accepted(run_read_executions(run, sandbox, &executions, &error), &error);
    assert_json(executions,
                "[{'id': '2', 'command': 'python3 report.py', 'started_usec': 1700000001000000,"
                "  'status': 'exited', 'reason': null, 'exit_code': 139, 'signal': 11, 'message': null,"
                "  'duration_usec': 250000, 'stdout_bytes': 6, 'stdout_dropped': 0, 'stderr_bytes': 0,"
                "  'stderr_dropped': 0},"
                " {'id': '10', 'command': 'make', 'started_usec': 1700000002000000, 'status': 'vanished',"
                "  'reason': 'ttl', 'exit_code': null, 'signal': null, 'message': 'The sandbox is gone.',"
                "  'stderr_bytes': 2097161, 'stderr_dropped': 2097156}]");
    assert_ring(run, 2, STREAM_OUT, "hello\n", 6);
    assert_ring(run, 10, STREAM_ERR, "tail\n", 2097161);
    assert_int_equal(run_open_ring(run, 2, STREAM_ERR), -ENOENT);
    assert_refused(run_read_execution(run, sandbox, 3, &absent, &error), &error, "report has no execution 3");
    assert_string_equal(error.reason, "no_execution");
}

static void the_first_file_with_an_ending_wins(void **state) {
    static const struct {
        const char *file, *text, *status, *absence;
    } steps[] = {
        {RUN_INFO, "{\"format\":1,\"owner\":7}", "vanished", "vm_died"},
        {RUN_VERDICT, "{\"status\":\"vanished\",\"reason\":\"killed\"}", "vanished", "killed"},
        {RUN_DATA "/" RUN_OUTCOME, "{\"status\":\"exi", "vanished", "killed"},
        {RUN_DATA "/" RUN_OUTCOME, "{\"status\":\"exited\",\"owner\":0}", "exited", "stopped"},
        {RUN_REFUSAL, "{\"status\":\"failed\",\"reason\":\"over_limit\"}", "failed", "over_limit"},
    };
    auto_close int run = dir_open(AT_FDCWD, ".");

    assert_ok(mkdir(RUN_DATA, 0755));
    assert_false(run_wait_for_verdict(run, 5 * MSEC));
    for (EACH(step, steps)) {
        auto_json json_t *sandbox = NULL;
        Error error = {0};

        put_text(step->file, step->text);
        assert_accepted(run_read(run, &sandbox, &error), &error);
        assert_string_equal(json_get_text(sandbox, "status", ""), step->status);
        assert_string_equal(run_absence(sandbox).why.reason, step->absence);
        assert_int_equal(json_get_number(sandbox, "owner", 0), 7);
    }
}

static void an_execution_that_a_power_cut_left_empty_has_vanished(void **state) {
    auto_close int run = dir_open(AT_FDCWD, ".");
    auto_json json_t *sandbox = NULL, *execution = NULL;
    Error error = {0};

    assert_ok(mkdir(RUN_DATA, 0755));
    put_text(RUN_INFO, "{\"format\":1}");
    put_text(RUN_DATA "/7.json", "");
    assert_accepted(run_read(run, &sandbox, &error), &error);
    assert_accepted(run_read_execution(run, sandbox, 7, &execution, &error), &error);
    assert_string_equal(json_get_text(execution, "id", ""), "7");
    assert_string_equal(json_get_text(execution, "reason", ""), "vm_died");
}

static void an_ending_takes_the_room_that_was_set_aside(void **state) {
    auto_close int run = dir_open(AT_FDCWD, "."), spare = run_reserve(run, RUN_VERDICT);
    auto_json json_t *verdict = json_of("{'ended_usec': 1}");
    struct stat reserved, written;

    assert_ok(fstat(spare, &reserved));
    assert_false(run_wait_for_verdict(run, 0));
    assert_ok(run_write(run, RUN_VERDICT, verdict));
    assert_file(RUN_VERDICT, "{\"ended_usec\":1}\n");
    assert_ok(stat(RUN_VERDICT, &written));
    assert_int_equal(written.st_ino, reserved.st_ino);
    assert_int_equal(count_entries("."), 1);
}

static void an_outcome_that_could_not_be_renamed_is_still_the_ending(void **state) {
    auto_json json_t *outcome = json_of("{'status': 'vanished', 'reason': 'stopped'}");
    auto_json json_t *unrecorded = NULL, *recorded = NULL;
    Error error = {0};

    assert_ok(mkdir(RUN_DATA, 0755));
    put_text(RUN_INFO, "{\"format\":1}");
    put_text(RUN_VERDICT, "{\"service_result\":\"success\"}");
    auto_close int run = dir_open(AT_FDCWD, ".");
    auto_close int data = dir_open(run, RUN_DATA);
    auto_close int spare = run_reserve(data, RUN_OUTCOME);
    assert_ok(spare);
    assert_accepted(run_read(run, &unrecorded, &error), &error);
    assert_string_equal(json_get_text(unrecorded, "reason", ""), "vm_died");

    /* A folder of that name makes the rename fail. */
    assert_ok(mkdirat(data, RUN_OUTCOME, 0755));
    assert_int_equal(run_write(data, RUN_OUTCOME, outcome), -EISDIR);
    assert_ok(unlinkat(data, RUN_OUTCOME, AT_REMOVEDIR));
    assert_accepted(run_read(run, &recorded, &error), &error);
    assert_string_equal(json_get_text(recorded, "reason", ""), "stopped");
}

static void a_newer_or_missing_record_is_refused(void **state) {
    auto_close int run = dir_open(AT_FDCWD, ".");
    auto_json json_t *info = json_pack("{s:i}", "format", RUN_FORMAT + 1), *sandbox = NULL;
    Error error = {0};

    assert_int_equal(run_read(run, &sandbox, &error), -ENOENT);
    assert_ok(json_write_file(run, RUN_INFO, 0644, info));
    assert_refused(run_read(run, &sandbox, &error), &error, "from a newer sbx");
}

static void an_invocation_is_never_a_path(void **state) {
    static const char *const wrong[] = {"", "names", "0123456789abcdef0123456789abcde",
                                        "0123456789abcdef0123456789abcdef/",
                                        "../3456789abcdef0123456789abcdef"};

    assert_true(invocation_valid("0123456789abcdef0123456789abcdef"));
    for (EACH(text, wrong))
        assert_false(invocation_valid(*text));
}

typedef struct RunPath {
    char text[64];
} RunPath;

static RunPath run_path(const char *prefix, int number, const char *suffix) {
    RunPath path;
    snprintf(path.text, sizeof path.text, "%s%032x%s", prefix, number, suffix);
    return path;
}

static void begin_run(int number, size_t output) {
    auto_free char *noise = malloc(output + 1);

    /* A file system that compresses must not make it cheaper. */
    random_bytes((unsigned short[3]){18}, noise, output);
    assert_ok(dir_make(run_path("", number, "/" RUN_DATA).text, 0755) | dir_make("names", 0700));
    put_bytes(run_path("", number, "/" RUN_DATA "/1.stdout").text, noise, output);
    assert_ok(symlink(run_path("../", number, "").text, run_path("names/", number, ".job").text));
}

static void end_run(int number, uint64_t max_use) {
    auto_close int run = dir_open(AT_FDCWD, run_path("", number, "").text);
    struct timespec times[] = {{.tv_sec = number}, {.tv_sec = number}};

    assert_ok(file_replace(run, RUN_VERDICT, 0644, BYTES("{}")));
    assert_ok(utimensat(run, RUN_VERDICT, times, 0));

    uint64_t step = max_use / PRUNE_STEPS;
    if (!runs_count_growth(".", run_cost(run), step))
        return;
    auto_json json_t *surplus = json_array();
    assert_ok(runs_find_surplus(".", max_use - step, surplus));
    runs_remove(".", surplus);
}

static bool kept(int number) {
    bool there = mode_of(run_path("", number, "").text) != 0;

    assert_int_equal(mode_of(run_path("names/", number, ".job").text) != 0, there);
    return there;
}

static void pruning_keeps_the_newest_within_the_limit(void **state) {
    /* 16M holds 64 runs at the least that a run counts for. */
    for (int last = 1; last <= 100; last++) {
        int count = 0;

        begin_run(last, 10);
        end_run(last, 16 * MIB);
        while (count < last && kept(last - count))
            count++;
        assert_in_range(count, MIN(last, 56), 64);
        assert_int_equal(count_entries("names"), count);
    }
}

static void pruning_spares_the_running_and_the_last(void **state) {
    enum {
        RUNNING = 1,
        BEFORE_BOOT,
        SMALL,
        HUGE
    };

    begin_run(RUNNING, 2 * MIB);
    begin_run(BEFORE_BOOT, 0);
    assert_ok(utimensat(AT_FDCWD, run_path("", BEFORE_BOOT, "").text, (struct timespec[2]){0}, 0));
    begin_run(SMALL, 0);
    end_run(SMALL, MIB);
    assert_true(kept(BEFORE_BOOT) && kept(SMALL));
    begin_run(HUGE, 2 * MIB);
    end_run(HUGE, MIB);
    assert_true(kept(RUNNING) && !kept(BEFORE_BOOT) && !kept(SMALL) && kept(HUGE));
}

static void no_owner_pushes_out_anothers_runs(void **state) {
    for (int number = 1; number <= 20; number++) {
        begin_run(number, 0);
        if (number <= 2)
            put_text(run_path("", number, "/" RUN_INFO).text, "{\"owner\":1000}");
        end_run(number, 2 * MIB);
    }
    assert_true(kept(1) && kept(2) && !kept(3) && kept(20));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_format_1_record_opens_whole),
        SCRATCH_TEST(the_first_file_with_an_ending_wins),
        SCRATCH_TEST(an_execution_that_a_power_cut_left_empty_has_vanished),
        SCRATCH_TEST(an_ending_takes_the_room_that_was_set_aside),
        SCRATCH_TEST(an_outcome_that_could_not_be_renamed_is_still_the_ending),
        SCRATCH_TEST(a_newer_or_missing_record_is_refused),
        cmocka_unit_test(an_invocation_is_never_a_path),
        SCRATCH_TEST(pruning_keeps_the_newest_within_the_limit),
        SCRATCH_TEST(pruning_spares_the_running_and_the_last),
        SCRATCH_TEST(no_owner_pushes_out_anothers_runs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
