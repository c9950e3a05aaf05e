/* lib/service without HTTP, on real SQLite databases in a scratch folder. No test here starts a sandbox. */
#include <sodium.h>

#include "named-lock.h"
#include "rate-limit.h"
#include "resource.h"
#include "rights.h"
#include "service-executions.h"
#include "service-keys.h"
#include "service-sandboxes.h"
#include "service-snapshots.h"
#include "service-submit.h"
#include "service-tasks.h"
#include "service-workers.h"
#include "test.h"

#define auto_request ON_EXIT(request_done)

static Service service;
static Error error;

static int set_up(void **state) {
    if (scratch_enter(state) < 0)
        return -1;
    error = (Error){0};
    service_init(&service, ".");
    return settings_init(&service.host, &error);
}

static int tear_down(void **state) {
    service_done(&service);
    return scratch_leave(state);
}

#define SERVICE_TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

static void assert_reason(int result, const char *reason) {
    if (result >= 0)
        fail_msg("accepted, where %s was expected", reason);
    assert_string_equal(error.reason, reason);
    error = (Error){0};
}

static Request request_of_user(uid_t uid) {
    Request request;

    assert_ok(request_init(&request, &service));
    assert_accepted(caller_from_uid(uid, &request.caller, &error), &error);
    return request;
}

static Request request_of_key(const char *secret) {
    Request request;

    assert_ok(request_init(&request, &service));
    assert_accepted(caller_from_key(&service, secret, strlen(secret), &request.caller, &error), &error);
    return request;
}

/* `order_text` is a KeyRequest without its hash. */
static void make_key(const char *secret, const char *order_text) {
    auto_json json_t *order = json_of(order_text), *key = NULL;
    auto_request Request root = request_of_user(0);
    uint8_t hash[crypto_hash_sha256_BYTES];
    char text[2 * sizeof hash + 1];

    crypto_hash_sha256(hash, (const uint8_t *)secret, strlen(secret));
    json_object_set_new(order, "sha256", json_string(sodium_bin2hex(text, sizeof text, hash, sizeof hash)));
    assert_accepted(key_create(&root, order, &key, &error), &error);
}

/* Adds a ready row to the registry, with nothing on the host behind it. */
static ResourceId register_resource(const char *secret, ResourceKind kind) {
    auto_request Request request = request_of_key(secret);
    auto_creation Creation creation = creation_new(&request, kind, 1);

    assert_int_equal(creation_begin(&creation, NULL, &error), 0);
    assert_accepted(creation_commit(&creation, &error), &error);
    return resource_id(&request, kind, 0);
}

/* `retry_key` may be NULL. It stores no answer, as if the process had died after queueing the task. */
static int submit(const char *secret, const char *retry_key, const char *order_text, json_t **ret) {
    auto_json json_t *order = json_of(order_text), *task = NULL;
    auto_request Request request = request_of_key(secret);

    if (retry_key)
        assert_int_equal(idempotency_begin(&request, retry_key, order, &task, &error), 0);
    int r = tasks_submit(&request, order, &task, &error);
    request_conclude(&request, r, &error);
    if (ret)
        *ret = TAKE(task);
    return r;
}

static void a_key_works_until_it_is_revoked(void **state) {
    auto_request Request root = request_of_user(0);
    auto_json json_t *revoked = NULL;
    Caller nobody = {0};

    make_key("secret", "{'tenant': 'team', 'rights': {'max_sandboxes': 2}}");
    auto_request Request request = request_of_key("secret");
    assert_string_equal(request.caller.tenant, "team");
    assert_int_equal(caller_limit(&request.caller, "max_sandboxes"), 2);
    assert_int_equal(caller_limit(&request.caller, "max_snapshots"), 32);
    assert_reason(caller_from_key(&service, BYTES("secre"), &nobody, &error), "unauthorized");

    assert_accepted(key_revoke(&root, request.caller.key, false, &revoked, &error), &error);
    assert_reason(caller_from_key(&service, BYTES("secret"), &nobody, &error), "unauthorized");
    assert_string_equal(nobody.tenant, "");
}

static void only_root_manages_keys_and_workers(void **state) {
    auto_json json_t *order = json_of("{'sha256': '00'}");
    Page page = {.limit = 10};
    json_t *none = NULL;

    make_key("secret", "{'rights': {'metrics': true}}");
    auto_request Request key = request_of_key("secret"), user = request_of_user(54321);
    Request *const requests[] = {&key, &user};
    for (EACH(each, requests)) {
        assert_reason(key_create(*each, order, &none, &error), "not_allowed");
        assert_reason(key_list(*each, &page, &none, &error), "not_allowed");
        assert_reason(key_revoke(*each, key.caller.key, true, &none, &error), "not_allowed");
        assert_reason(workers_list(*each, &page, &none, &error), "not_allowed");
        assert_reason(workers_set_draining(*each, "self", true, &none, &error), "not_allowed");
    }
    assert_accepted(caller_check_metrics(&key.caller, &error), &error);
    assert_reason(workers_count_states(&user, &none, &none, &error), "not_allowed");
}

static void a_list_comes_in_pages(void **state) {
    auto_json json_t *first = NULL, *second = NULL, *none = NULL;
    auto_request Request root = request_of_user(0);

    make_key("1", "{'name': 'oldest'}");
    make_key("2", "{}");
    make_key("3", "{}");
    assert_accepted(key_list(&root, &(Page){.limit = 2}, &first, &error), &error);
    assert_true(json_get_flag(first, "has_more"));
    assert_int_equal(json_array_size(json_object_get(first, "data")), 2);

    const char *last = json_get_text(json_array_get(json_object_get(first, "data"), 1), "id", "");
    assert_accepted(key_list(&root, &(Page){.after = last, .limit = 2}, &second, &error), &error);
    assert_false(json_get_flag(second, "has_more"));
    assert_string_equal(json_get_text(json_array_get(json_object_get(second, "data"), 0), "name", ""),
                        "oldest");

    assert_reason(key_list(&root, &(Page){.after = "key_x", .limit = 2}, &none, &error), "bad_request");
    assert_string_equal(root.blame.text, "starting_after");
}

static void an_order_beyond_the_rights_is_blamed_on_its_member(void **state) {
    static const char *const cases[][3] = {
        {"{'vcpus': 1.5}", "over_limit", "vcpus"},
        {"{'memory_mib': 129}", "over_limit", "memory_mib"},
        {"{'ttl_seconds': 86401}", "over_limit", "ttl_seconds"},
        {"{'network': 'public'}", "not_allowed", "network"},
        {"{'allow': ['b.example']}", "not_allowed", "allow"},
        {"{'allow': ['a.example'], 'network': 'none'}", "bad_request", "allow"},
        {"{'grants': ['sales', 'payroll']}", "not_allowed", "grants"},
        {"{'snapshot': 'snap_1'}", "no_snapshot", "snapshot"},
    };

    make_key(
        "secret",
        "{'rights': {'max_vcpus': 1, 'max_memory_mib': 128, 'allow': ['a.example'], 'grants': ['sales']}}");
    for (EACH(row, cases)) {
        auto_json json_t *order = json_of((*row)[0]), *sandbox = NULL;
        auto_request Request request = request_of_key("secret");
        assert_reason(sandbox_create(&request, order, &sandbox, &error), (*row)[1]);
        assert_string_equal(request.blame.text, (*row)[2]);
    }
}

static void defaults_are_lowered_to_the_rights(void **state) {
    auto_json json_t *sandbox = json_object(), *clone = json_of("{'snapshot': 's'}"), *task = json_object();

    make_key("secret", "{'rights': {'max_memory_mib': 128, 'max_ttl_seconds': 60}}");
    auto_request Request request = request_of_key("secret");
    assert_accepted(rights_apply_to_sandbox(&request, sandbox, &error), &error);
    assert_json(sandbox, "{'memory_mib': 128, 'ttl_seconds': 60, 'network': 'none'}");
    assert_accepted(rights_apply_to_sandbox(&request, clone, &error), &error);
    assert_json(clone, "{'snapshot': 's', 'ttl_seconds': 60}");
    assert_accepted(rights_apply_to_task(&request, task, &error), &error);
    assert_json(task, "{'vcpus': 1, 'memory_mib': 128, 'disk_mib': 1024, 'timeout_seconds': 300, "
                      "'image': 'python', 'network': 'none'}");
}

static void a_sandbox_cannot_be_kept_beyond_its_ceiling(void **state) {
    auto_json json_t *order = json_of("{'command': ['true'], 'timeout_seconds': 61}"), *none = NULL;

    make_key("secret", "{'rights': {'max_ttl_seconds': 60}}");
    ResourceId id = register_resource("secret", RESOURCE_SANDBOX);
    auto_request Request request = request_of_key("secret");
    assert_reason(sandbox_extend(&request, id.text, 61 * SECOND, &none, &error), "over_limit");
    assert_string_equal(request.blame.text, "ttl_seconds");
    assert_reason(execution_start(&request, id.text, order, &none, &error), "over_limit");
    assert_string_equal(request.blame.text, "timeout_seconds");
}

static void a_tenant_reaches_only_its_own_resources(void **state) {
    auto_json json_t *order = json_of("{'command': ['true']}"), *row = NULL, *none = NULL;

    make_key("owner", "{'tenant': 'team'}");
    make_key("colleague", "{'tenant': 'team'}");
    make_key("other", "{}");
    ResourceId sandbox = register_resource("owner", RESOURCE_SANDBOX);
    ResourceId snapshot = register_resource("owner", RESOURCE_SNAPSHOT);

    auto_request Request colleague = request_of_key("colleague"), other = request_of_key("other");
    assert_accepted(resource_find(&colleague, RESOURCE_SANDBOX, sandbox.text, &row, &error), &error);
    assert_reason(resource_find(&colleague, RESOURCE_SNAPSHOT, sandbox.text, &none, &error), "no_snapshot");

    assert_reason(sandbox_get(&other, sandbox.text, &none, &error), "no_sandbox");
    assert_reason(sandbox_stop(&other, sandbox.text, &none, &error), "no_sandbox");
    assert_reason(sandbox_pause(&other, sandbox.text, false, &none, &error), "no_sandbox");
    assert_reason(sandbox_resume(&other, sandbox.text, &none, &error), "no_sandbox");
    assert_reason(sandbox_fork(&other, sandbox.text, &(ForkOptions){.count = 1}, &none, &error),
                  "no_sandbox");
    assert_reason(execution_start(&other, sandbox.text, order, &none, &error), "no_sandbox");
    assert_reason(snapshots_create(&other, sandbox.text, &(SnapshotOptions){0}, &none, &error), "no_sandbox");
    assert_reason(snapshots_delete(&other, snapshot.text, &error), "no_snapshot");
    assert_null(other.target.row);
}

static void unfinished_creations_count_against_the_quota(void **state) {
    auto_json json_t *none = NULL;

    make_key("secret", "{'rights': {'max_sandboxes': 3}}");
    auto_request Request first = request_of_key("secret"), second = request_of_key("secret");
    auto_creation Creation running = creation_new(&first, RESOURCE_SANDBOX, 2);
    auto_creation Creation refused = creation_new(&second, RESOURCE_SANDBOX, 2);
    assert_int_equal(creation_begin(&running, NULL, &error), 0);
    assert_reason(
        resource_find(&first, RESOURCE_SANDBOX, resource_id(&first, RESOURCE_SANDBOX, 0).text, &none, &error),
        "no_sandbox");
    assert_reason(creation_begin(&refused, NULL, &error), "quota");
    creation_done(&refused);

    /* A process that dies loses its lock, and leaves its rows. */
    running.is_pending = false;
    creation_done(&running);
    auto_creation Creation later = creation_new(&second, RESOURCE_SANDBOX, 3);
    assert_int_equal(creation_begin(&later, NULL, &error), 0);
    creation_done(&later);
    assert_int_equal(sql_run(&service.registry, &error, "SELECT id FROM resources"), 0);
}

static void a_retry_gets_the_first_answer(void **state) {
    auto_json json_t *content = json_of("['create', 1]"), *other_content = json_of("['create', 2]");
    auto_json json_t *answer = json_of("{'id': 'first'}"), *replayed = NULL;

    make_key("secret", "{}");
    make_key("other", "{}");
    auto_request Request first = request_of_key("secret"), retry = request_of_key("secret");
    auto_request Request mistaken = request_of_key("secret"), other = request_of_key("other");
    assert_int_equal(idempotency_begin(&first, "once", content, &replayed, &error), 0);
    idempotency_end(&first, answer);

    assert_reason(idempotency_begin(&mistaken, "once", other_content, &replayed, &error),
                  "idempotency_mismatch");
    assert_int_equal(idempotency_begin(&other, "once", content, &replayed, &error), 0);
    assert_int_equal(idempotency_begin(&retry, "once", content, &replayed, &error), 1);
    assert_true(json_equal(replayed, answer));
}

static void a_retry_finds_what_a_try_without_an_answer_created(void **state) {
    auto_json json_t *content = json_array(), *none = NULL;

    make_key("secret", "{}");
    auto_request Request first = request_of_key("secret"), retry = request_of_key("secret");
    auto_creation Creation creation = creation_new(&first, RESOURCE_SANDBOX, 1);
    assert_int_equal(idempotency_begin(&first, "once", content, &none, &error), 0);
    assert_int_equal(creation_begin(&creation, NULL, &error), 0);
    assert_accepted(creation_commit(&creation, &error), &error);
    creation_done(&creation);
    idempotency_end(&first, NULL);

    auto_creation Creation again = creation_new(&retry, RESOURCE_SANDBOX, 1);
    assert_int_equal(idempotency_begin(&retry, "once", content, &none, &error), 0);
    assert_int_equal(creation_begin(&again, NULL, &error), 1);
    ResourceId wanted = resource_id(&first, RESOURCE_SANDBOX, 0),
               found = resource_id(&retry, RESOURCE_SANDBOX, 0);
    assert_string_equal(found.text, wanted.text);
}

static void a_task_is_queued_once_and_within_the_quota(void **state) {
    static const char order[] = "{'command': ['true'], 'priority': -3.0, 'secrets': {'A': 'b'}}";
    auto_json json_t *first = NULL, *retried = NULL;

    make_key("secret", "{'tenant': 'team', 'rights': {'max_tasks': 1}}");
    assert_accepted(submit("secret", "once", order, &first), &error);
    assert_accepted(submit("secret", "once", order, &retried), &error);
    assert_true(json_equal(first, retried));
    assert_int_equal(json_integer_value(json_object_get(first, "priority")), -3);
    /* Hosts with different releases must agree on this id. It is BLAKE2b-128 of "team\0once", cut short. */
    assert_string_equal(json_get_text(first, "id", ""), "task_3c84f7ad30de93f8953b8728");
    assert_reason(submit("secret", NULL, order, NULL), "quota");
}

static void a_task_is_seen_only_by_its_tenant_and_root(void **state) {
    auto_json json_t *task = NULL, *seen = NULL, *list = NULL, *cancelled = NULL, *none = NULL;

    make_key("owner", "{}");
    make_key("other", "{}");
    assert_accepted(submit("owner", NULL, "{'command': ['true']}", &task), &error);
    const char *id = json_get_text(task, "id", "");
    auto_request Request owner = request_of_key("owner"), other = request_of_key("other"),
                         root = request_of_user(0);

    assert_reason(tasks_get(&other, id, 0, &none, &error), "no_task");
    assert_reason(tasks_cancel(&other, id, &none, &error), "no_task");
    assert_accepted(tasks_list(&other, NULL, &(Page){.limit = 10}, &list, &error), &error);
    assert_json(list, "{'object': 'list', 'data': [], 'has_more': false}");
    assert_accepted(tasks_get(&root, id, 0, &seen, &error), &error);

    assert_reason(tasks_delete(&owner, id, &error), "not_finished");
    assert_accepted(tasks_cancel(&owner, id, &cancelled, &error), &error);
    assert_string_equal(json_get_text(cancelled, "state", ""), "finished");
    assert_reason(tasks_read_file(&owner, id, "absent", &error), "no_file");
    assert_reason(tasks_delete(&other, id, &error), "no_task");
    assert_accepted(tasks_delete(&owner, id, &error), &error);
    assert_reason(tasks_get(&owner, id, 0, &none, &error), "no_task");
}

static void a_lock_lets_in_only_its_count(void **state) {
    auto_close int first = lock_take_one_of(".", "kind", "name", 2, 0);
    auto_close int second = lock_take_one_of(".", "kind", "name", 2, 0);
    auto_close int unrelated = lock_take(".", "kind", "other", 0);

    assert_ok(first);
    assert_ok(second);
    assert_ok(unrelated);
    assert_int_equal(lock_take_one_of(".", "kind", "name", 2, 0), -EBUSY);
    fd_close(&first);
    first = lock_take_one_of(".", "kind", "name", 2, 0);
    assert_ok(first);
}

static void a_caller_is_held_to_its_rate_and_root_is_not(void **state) {
    auto_request Request root = request_of_user(0);
    int allowed = 0;

    make_key("secret", "{'rights': {'max_rate': 1}}");
    auto_request Request request = request_of_key("secret");
    for (int i = 0; i < 5000; i++)
        assert_ok(caller_check_rate(&root.caller, &error));
    while (allowed < 1000 && caller_check_rate(&request.caller, &error) >= 0)
        allowed++;
    /* The burst is two requests. A stalled machine adds one for each second. */
    assert_in_range(allowed, 2, 30);
    assert_string_equal(error.reason, "rate_limited");
}

static void every_failure_gets_a_reason(void **state) {
    auto_request Request request = request_of_user(0);

    request_conclude(&request, -EINTR, &error);
    assert_reason(-1, "interrupted");
    request_conclude(&request, -EMFILE, &error);
    assert_holds(error.message, strerror(EMFILE));
    assert_reason(-1, "host_error");
}

static void an_old_launchers_refusal_of_a_setting_is_the_callers_fault(void **state) {
    auto_request Request request = request_of_user(0), control = request_of_user(0);

    request_conclude(&request, refuse(&error, "bad_config", "--vcpus 2: leave this out"), &error);
    assert_string_equal(request.blame.text, "vcpus");
    assert_string_equal(error.message, "leave this out");
    assert_reason(-1, "bad_request");

    request_conclude(&control, refuse(&error, "bad_config", "/etc/sbx/sbx.conf:2: VCPUs=x: wrong"), &error);
    assert_string_equal(control.blame.text, "");
    assert_reason(-1, "bad_config");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SERVICE_TEST(a_key_works_until_it_is_revoked),
        SERVICE_TEST(only_root_manages_keys_and_workers),
        SERVICE_TEST(a_list_comes_in_pages),
        SERVICE_TEST(an_order_beyond_the_rights_is_blamed_on_its_member),
        SERVICE_TEST(defaults_are_lowered_to_the_rights),
        SERVICE_TEST(a_sandbox_cannot_be_kept_beyond_its_ceiling),
        SERVICE_TEST(a_tenant_reaches_only_its_own_resources),
        SERVICE_TEST(unfinished_creations_count_against_the_quota),
        SERVICE_TEST(a_retry_gets_the_first_answer),
        SERVICE_TEST(a_retry_finds_what_a_try_without_an_answer_created),
        SERVICE_TEST(a_task_is_queued_once_and_within_the_quota),
        SERVICE_TEST(a_task_is_seen_only_by_its_tenant_and_root),
        SERVICE_TEST(a_lock_lets_in_only_its_count),
        SERVICE_TEST(a_caller_is_held_to_its_rate_and_root_is_not),
        SERVICE_TEST(every_failure_gets_a_reason),
        SERVICE_TEST(an_old_launchers_refusal_of_a_setting_is_the_callers_fault),
    };

    if (sodium_init() < 0)
        return EXIT_FAILURE;
    if (rate_limit_init() < 0)
        return EXIT_FAILURE;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
