/* Routing and validating the API's requests by sdk/openapi.yaml. */
#include "contract.h"
#include "test.h"

#define auto_route ON_EXIT(route_done)

static Route find_route(const char *method, const char *path, Error *error) {
    Route route;

    assert_ok(contract_load());
    (void)contract_route(method, path, &route, &(Blame){0}, error);
    return route;
}

static int read_body(const char *path, const char *text, size_t size, Blame *blame, Error *error) {
    auto_route Route route = find_route("POST", path, error);
    auto_json json_t *body = NULL;

    return contract_read_body(route.operation, text, size, &body, blame, error);
}

static void a_path_gives_its_operation_and_arguments(void **state) {
    static const char *const lost[] = {
        "", "/", "/v1/sandboxes/", "/v1/sandboxes//pause", "/v1/sandboxes/sb_1/x", "v1/tasks", "/v1/task"};
    auto_route Route route = find_route("GET", "/v1/sandboxes/sb_1/executions/exe_2", &(Error){0});
    auto_route Route wrong_method = find_route("PUT", "/v1/tasks", &(Error){0});

    assert_string_equal(route.operation->id, "getExecution");
    assert_null(wrong_method.operation);
    assert_string_equal(wrong_method.allowed_methods, "POST, GET");
    assert_json(route.arguments, "{'sandbox': 'sb_1', 'execution': 'exe_2'}");
    for (EACH(path, lost)) {
        Error error = {0};
        auto_route Route none = find_route("GET", *path, &error);
        assert_null(none.operation);
        assert_string_equal(error.reason, "no_route");
    }
}

static void only_health_and_the_contract_are_open_to_anyone(void **state) {
    size_t count;

    assert_ok(contract_load());
    for (const Operation *each = contract_operations(&count), *end = each + count; each < end; each++) {
        assert_int_equal(each->access == ACCESS_ANYONE,
                         str_equal(each->id, "getHealth") || str_equal(each->id, "getContract"));
        assert_int_equal(each->access == ACCESS_ROOT,
                         text_after(each->path, "/v1/keys") || text_after(each->path, "/v1/workers") ||
                             text_after(each->path, "/v1/lookups") || text_after(each->path, "/v1/accounts"));
        /* Only a key has rights and quotas for sandboxes and snapshots. */
        if (text_after(each->path, "/v1/sandboxes") || text_after(each->path, "/v1/snapshots"))
            assert_int_equal(each->access, ACCESS_KEY);
    }
}

static void a_parameter_is_read_as_its_type(void **state) {
    static const struct {
        const char *text;
        bool is_valid;
    } limits[] = {{"1", true},     {"100", true},    {"5.0", true},    {"0", false},
                  {"101", false},  {"1.5", false},   {"", false},      {" 1", false},
                  {"true", false}, {"\"1\"", false}, {"1e999", false}, {"99999999999999999999", false}};

    for (EACH(limit, limits)) {
        auto_route Route route = find_route("GET", "/v1/tasks", &(Error){0});
        int r = route_take_argument(&route, "query", "limit", limit->text, strlen(limit->text), &(Blame){0},
                                    &(Error){0});
        assert_int_equal(r >= 0, limit->is_valid);
    }
}

static void a_wrong_body_is_blamed_on_its_member(void **state) {
    static const char *const cases[][3] = {
        {"{}", "command", "is required"},
        {"{'command': []}", "command", "at least 1 items"},
        {"{'command': ['a', 1]}", "command[1]", "must be a string"},
        {"{'command': ['a'], 'priority': -101}", "priority", "at least -100"},
        {"{'command': ['a'], 'vcpus': null}", "vcpus", "must be a number"},
        {"{'command': ['a'], 'network': 'all'}", "network", "one of"},
        {"{'command': ['a'], 'image': 'a\\n'}", "image", "must match"},
        {"{'command': ['a'], 'env': {'A=hunter2': ''}}", "env", "each name"},
        {"{'command': ['a'], 'files': [{'path': 'a'}, {'content': ''}]}", "files[1].path", "is required"},
        {"{'command': ['a'], 'archive_base64': '*'}", "archive_base64", "base64"},
        {"{'command': ['a'], 'timeout': 1}", "timeout", "did you mean timeout_seconds?"},
    };

    for (EACH(row, cases)) {
        auto_json json_t *body = json_of((*row)[0]);
        auto_free char *text = json_dumps(body, 0);
        Blame blame = {0};
        Error error = {0};
        assert_refused(read_body("/v1/tasks", text, strlen(text), &blame, &error), &error, (*row)[2]);
        assert_string_equal(blame.text, (*row)[1]);
        assert_null(strstr(error.message, "hunter2"));
    }
}

static void a_body_reads_as_people_save_it(void **state) {
    Error error = {0};

    assert_accepted(
        read_body(
            "/v1/tasks",
            BYTES("\xef\xbb\xbf{\r\n\"command\": [\"[[[[[[[[[[[[[[[[[[\\\"\"], \"memory_mib\": 256.0}\r\n"),
            &(Blame){0}, &error),
        &error);
    assert_accepted(read_body("/v1/sandboxes", "", 0, &(Blame){0}, &error), &error);
    assert_refused(read_body("/v1/tasks", "", 0, &(Blame){0}, &error), &error, "needs a body");
    assert_refused(read_body("/v1/tasks", BYTES("{\"command\": [\"\\u0000\"]}"), &(Blame){0}, &error), &error,
                   "NUL");
}

static void a_damaged_body_is_refused_or_still_valid(void **state) {
    static const char whole[] =
        "{\"command\":[\"a\"],\"priority\":7,\"env\":{\"A\":\"b\"},\"files\":[{\"path\":\"p\"}]}";
    unsigned short seed[3] = {8, 1, 1};
    auto_route Route route = find_route("POST", "/v1/tasks", &(Error){0});
    unsigned accepted = 0;

    for (int round = 0; round < 20000; round++) {
        auto_json json_t *body = NULL;
        char text[sizeof whole];
        Error error = {0};
        memcpy(text, whole, sizeof text);
        text[random_below(seed, sizeof text - 1)] = RANDOM_OF(seed, "{}[]\",:\\a-90.e");
        if (contract_read_body(route.operation, text, sizeof text - 1, &body, &(Blame){0}, &error) < 0) {
            assert_string_equal(error.reason, "bad_request");
            continue;
        }
        accepted++;
        assert_true(json_is_string(json_array_get(json_object_get(body, "command"), 0)));
        assert_true(json_is_number(json_object_get(body, "priority")) &&
                    json_is_object(json_object_get(body, "env")));
    }
    assert_in_range(accepted, 100, 10000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_path_gives_its_operation_and_arguments),
        cmocka_unit_test(only_health_and_the_contract_are_open_to_anyone),
        cmocka_unit_test(a_parameter_is_read_as_its_type),
        cmocka_unit_test(a_wrong_body_is_blamed_on_its_member),
        cmocka_unit_test(a_body_reads_as_people_save_it),
        cmocka_unit_test(a_damaged_body_is_refused_or_still_valid),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
