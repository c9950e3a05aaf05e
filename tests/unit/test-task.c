/* The task store on real SQLite, the matching of tasks to hosts, and the sealing of secrets. */
#include "offer-match.h"
#include "order.h"
#include "task-queue.h"
#include "task-seal.h"
#include "test.h"

#define TASKS 40
#define ATTEMPTS 3

static const WorkerId workers[] = {{"wrk_1", "one"}, {"wrk_2", "two"}};
static Error error;
#define must(call)                                                                                           \
    __extension__({                                                                                          \
        int result_ = (call);                                                                                \
        assert_accepted(result_, &error);                                                                    \
        result_;                                                                                             \
    })

static Sql open_store(void) {
    auto_json json_t *offer = json_object();
    Sql sql = {0};

    must(tasks_open_in(".", &(Settings){0}, &sql, &error));
    must(sql_run(&sql, &error, "PRAGMA synchronous = OFF"));
    for (EACH(worker, workers))
        must(worker_announce(&sql, worker, offer, MINUTE, &error));
    return sql;
}

static void submit(Sql *sql, const char *id, const char *tenant, int priority) {
    auto_json json_t *needs = json_of("{'image': 'base'}");
    TaskFiles files = {.of[TASK_SECRETS] = {(uint8_t *)"s", .end = 1}};

    assert_int_equal(
        must(task_insert(sql, &(NewTask){id, tenant, "", needs, needs, priority, ATTEMPTS, &files}, &error)),
        1);
}

static json_t *lease(Sql *sql, const WorkerId *worker) {
    auto_json json_t *heads = NULL;
    json_t *attempt = NULL;

    if (must(lanes_list(sql, &heads, &error)) > 0)
        assert_int_equal(must(lane_lease(sql, json_get_text(json_array_get(heads, 0), "lane", ""), worker,
                                         HOUR, &attempt, &error)),
                         1);
    return attempt;
}

/* Workers go on acting on attempts that have passed to another worker, as a host that was cut off would. */
static void each_task_ends_once_whatever_its_workers_do(void **state) {
    auto_sql Sql sql = open_store();
    auto_json json_t *leases = json_array(), *endings = json_object(),
                     *result = json_of("{'status': 'exited'}");
    Outcome lost = outcome_vanished("vm_died", "it died");
    unsigned short seed[3] = {8, 8, 8};
    char id[16];

    for (int i = 0; i < TASKS; i++) {
        snprintf(id, sizeof id, "task_%d", i);
        submit(&sql, id, i % 3 ? "a" : "b", i % 5);
    }
    for (int step = 0; step < 6000; step++) {
        size_t action = random_below(seed, 100), count = json_array_size(leases);
        if (action < 30 || count == 0) {
            json_array_append_new(leases, lease(&sql, &RANDOM_OF(seed, workers)));
            continue;
        }
        Attempt attempt = attempt_from_row(json_array_get(leases, random_below(seed, count)));
        auto_json json_t *before = NULL, *after = NULL;
        must(task_find(&sql, attempt.id, NULL, &before, &error));
        bool is_current = attempt_from_row(before).number == attempt.number &&
                          str_equal(json_get_text(before, "state", ""), "running");
        if (action < 33)
            must(task_cancel(&sql, attempt.id, DAY, &error));
        else if (action < 40)
            assert_int_equal(must(task_give_back(&sql, (Attempt){attempt.id, attempt.number, true}, &lost,
                                                 true, DAY, &error)),
                             ATTEMPT_STALE);
        else if (action < 55)
            assert_int_equal(must(task_finish(&sql, attempt, result, NULL, DAY, &error)),
                             is_current ? ATTEMPT_FINISHED : ATTEMPT_STALE);
        else
            assert_int_equal(must(task_give_back(&sql, attempt, &lost, action % 4, DAY, &error)) !=
                                 ATTEMPT_STALE,
                             is_current);
        must(task_find(&sql, attempt.id, NULL, &after, &error));
        assert_in_range(json_get_number(after, "attempts", 99), 0, ATTEMPTS);
        assert_false(json_get_number(after, "cancelled", 0) &&
                     str_equal(json_get_text(after, "state", ""), "queued"));
        if (json_get_text(before, "result", NULL))
            assert_true(json_equal(json_object_get(before, "finished"), json_object_get(after, "finished")));
        if (json_get_text(after, "result", NULL))
            json_object_set_new(endings, attempt.id, json_true());
    }
    assert_int_equal(json_object_size(endings), TASKS);
    assert_int_equal(must(sql_run(&sql, &error, "SELECT task FROM sbx_task_files")), 0);
}

static void a_long_queue_of_high_priority_starves_nobody(void **state) {
    static const char *const expected[] = {"task_a1", "task_b0", "task_c0", "task_a0", "task_b1", "task_a2"};
    auto_sql Sql sql = open_store();
    auto_json json_t *result = json_object();

    submit(&sql, "task_a0", "a", 99);
    submit(&sql, "task_a1", "a", 100);
    submit(&sql, "task_a2", "a", 99);
    submit(&sql, "task_b0", "b", -100);
    submit(&sql, "task_b1", "b", -100);
    submit(&sql, "task_c0", "c", 0);
    for (EACH(id, expected)) {
        auto_json json_t *attempt = lease(&sql, workers);
        assert_string_equal(attempt_from_row(attempt).id, *id);
        must(task_finish(&sql, attempt_from_row(attempt), result, NULL, DAY, &error));
    }
    assert_null(lease(&sql, workers));
}

static void the_next_tasks_of_a_lane_are_those_that_are_leased_next(void **state) {
    auto_sql Sql sql = open_store();
    auto_json json_t *heads = NULL, *next = NULL;

    submit(&sql, "task_0", "a", 9);
    submit(&sql, "task_1", "a", 9);
    submit(&sql, "task_2", "a", 0);
    submit(&sql, "task_3", "a", 0);
    submit(&sql, "task_4", "a", 1);
    must(lanes_list(&sql, &heads, &error));
    json_decref(lease(&sql, workers));
    json_decref(lease(&sql, workers));

    const char *lane = json_get_text(json_array_get(heads, 0), "lane", "");
    assert_int_equal(must(lane_list_next(&sql, lane, &next, &error)), 2);
    for (size_t i = 0; i < 2; i++) {
        auto_json json_t *leased = lease(&sql, workers);
        Attempt expected = attempt_from_row(json_array_get(next, i));
        assert_string_equal(attempt_from_row(leased).id, expected.id);
        assert_int_equal(attempt_from_row(leased).number, expected.number + 1);
    }
}

#define ID "task_0123456789abcdef01234567"

static void only_the_name_of_an_attempt_passes_for_one(void **state) {
    static const char *const others[] = {"", "task_", "task_a.1", ID, ID ".", ID "8.1", ID ".1a", ID ".1.2"};

    assert_true(name_is_of_attempt(task_job(ID, 1).text));
    assert_true(name_is_of_attempt(task_job(ID, INT64_MAX).text));
    assert_false(name_is_of_attempt(NULL));
    for (EACH(name, others))
        assert_false(name_is_of_attempt(*name));
}

static void a_task_is_given_up_only_when_no_host_could_run_it(void **state) {
    auto_json json_t *needs = json_of("{'image': 'go', 'memory': 2048, 'seal': 'k'}"),
                     *rows = json_of("[{'host': 'up', 'seen': 50, 'due': 200, 'now': 100}, {'host': 'down', "
                                     "'seen': 1, 'due': 2, 'now': 100}]");
    static const char *const offers[][2] = {
        {"{\"slots\":0,\"images\":[\"go\"],\"memory\":4096,\"seal\":\"k\"}", "up, has no image go"},
        {"{\"slots\":1,\"images\":[\"go\"],\"memory\":1024,\"seal\":\"k\"}",
         "down, has at most 1K of memory"},
        {"{\"slots\":1,\"images\":[\"go\"],\"memory\":4096,\"seal\":\"x\"}", "down, lacks the key"},
        {"{\"slots\":1,\"images\":[\"go\"],\"memory\":4096,\"seal\":\"k\"}", NULL},
    };
    Outcome why;

    json_object_set_new(json_array_get(rows, 0), "offer", json_string("{\"slots\":1,\"images\":[\"base\"]}"));
    for (EACH(offer, offers)) {
        json_object_set_new(json_array_get(rows, 1), "offer", json_string((*offer)[0]));
        int64_t before = 0;
        assert_int_equal(nobody_meets(rows, needs, &before, &why), (*offer)[1] != NULL);
        if (!(*offer)[1])
            continue;
        assert_holds(why.why.message, (*offer)[1]);
        assert_int_equal(before, 50);
    }
}

static void secrets_open_only_with_their_key_task_and_files(void **state) {
    auto_json json_t *secrets = json_of("{'A': 'hunter2'}"), *opened = NULL;
    ON_EXIT(task_files_done) TaskFiles files = {0};
    Seal seal, again, other;

    assert_ok(mkdir("other", 0700));
    must(seal_load(".", &seal, &error));
    must(seal_load(".", &again, &error));
    must(seal_load("other", &other, &error));
    assert_int_equal(mode_of("tasks.key"), S_IFREG | 0600);
    assert_ok(buffer_append(&files.of[TASK_ORDER], BYTES("order")));
    assert_ok(buffer_append(&files.of[TASK_ARCHIVE], BYTES("archive")));
    assert_ok(buffer_append(&files.of[TASK_FILES], BYTES("files")));
    must(seal_secrets(&seal, "task_1", secrets, &files, &error));
    assert_true(seal_open(&other, "task_1", &files, &opened, &error) < 0);
    assert_true(seal_open(&seal, "task_2", &files, &opened, &error) < 0);
    for (TaskFile file = 0; file < TASK_FILE_COUNT; file++)
        for (size_t at = 0; at < buffer_size(&files.of[file]); at++) {
            buffer_data(&files.of[file])[at] ^= 1;
            assert_true(seal_open(&seal, "task_1", &files, &opened, &error) < 0);
            buffer_data(&files.of[file])[at] ^= 1;
        }
    must(seal_open(&again, "task_1", &files, &opened, &error));
    assert_true(json_equal(opened, secrets));
}

static void a_migration_is_whole_or_not_at_all(void **state) {
    SqlMigration steps[] = {{"CREATE TABLE t (a); INSERT INTO t VALUES (1)"},
                            {"ALTER TABLE t ADD b DEFAULT 2; nonsense"}};
    auto_json json_t *row = NULL;
    auto_sql Sql sql = {0};

    must(sql_open_sqlite("test.db", false, &sql, &error));
    must(sql_migrate(&sql, steps, 1, &error));
    assert_refused(sql_migrate(&sql, steps, 2, &error), &error, "nonsense");
    must(sql_migrate(&sql, steps, 1, &error));
    steps[1].sqlite = "ALTER TABLE t ADD b DEFAULT 2";
    must(sql_migrate(&sql, steps, 2, &error));
    must(sql_migrate(&sql, steps, 2, &error));
    assert_int_equal(must(sql_row(&sql, &row, &error, "SELECT a, b, version FROM t, sbx_schema")), 1);
    assert_json(row, "{'a': 1, 'b': 2, 'version': 2}");
    assert_refused(sql_migrate(&sql, steps, 1, &error), &error, "upgrade");
}

static void a_store_of_version_1_opens_whole(void **state) {
    auto_json json_t *attempt = NULL, *secrets = NULL, *done = NULL;
    ON_EXIT(task_files_done) TaskFiles files = {0};
    auto_free char *dump = NULL;
    auto_sql Sql sql = {0};
    Seal seal;

    assert_ok(file_read(AT_FDCWD, TEST_DATA "/tasks-format-1/tasks.sql", MIB, &dump, NULL));
    must(sql_open_sqlite("tasks.db", false, &sql, &error));
    must(sql.driver->script(&sql, dump, &error));
    sql_close(&sql);
    sql = open_store();
    attempt = lease(&sql, workers);
    assert_non_null(attempt);
    must(task_read_inputs(&sql, attempt_from_row(attempt).id, &files, &error));
    must(seal_load(TEST_DATA "/tasks-format-1", &seal, &error));
    must(seal_open(&seal, attempt_from_row(attempt).id, &files, &secrets, &error));
    assert_json(secrets, "{'S': 'kept'}");
    assert_int_equal(must(task_list(&sql, "user:root", "finished", INT64_MAX, 9, &done, &error)), 1);
    must(task_read_file(&sql, attempt_from_row(json_array_get(done, 0)).id, TASK_STDOUT,
                        &files.of[TASK_STDOUT], &error));
    assert_memory_equal(buffer_data(&files.of[TASK_STDOUT]), "42\n", 3);
}

static void an_order_gets_exactly_what_it_asks_for(void **state) {
    auto_json json_t *order =
        json_of("{'memory_mib': 1100, 'disk_mib': 6569, 'vcpus': 1.125, 'timeout_seconds': 3661.5}");
    ON_EXIT(settings_done) Settings settings = {0};
    const char *member;

    must(order_to_settings(order, &settings, &member, &error));
    assert_int_equal(settings.of[KEY_MEMORY].number, 1100 * MIB);
    assert_int_equal(settings.of[KEY_DISK].number, 6569 * MIB);
    assert_int_equal(settings.of[KEY_VCPUS].number, 1125);
    assert_int_equal(settings.of[KEY_TIMEOUT].number, 3661500 * MSEC);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(an_order_gets_exactly_what_it_asks_for),
        SCRATCH_TEST(each_task_ends_once_whatever_its_workers_do),
        SCRATCH_TEST(a_long_queue_of_high_priority_starves_nobody),
        SCRATCH_TEST(the_next_tasks_of_a_lane_are_those_that_are_leased_next),
        SCRATCH_TEST(only_the_name_of_an_attempt_passes_for_one),
        SCRATCH_TEST(a_task_is_given_up_only_when_no_host_could_run_it),
        SCRATCH_TEST(secrets_open_only_with_their_key_task_and_files),
        SCRATCH_TEST(a_migration_is_whole_or_not_at_all),
        SCRATCH_TEST(a_store_of_version_1_opens_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
