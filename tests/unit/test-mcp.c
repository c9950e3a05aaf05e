/* The Model Context Protocol: its messages, versions and headers, and calls in real child processes. */
#include <signal.h>

#include "mcp-headers.h"
#include "mcp-lines.h"
#include "mcp-stdio.h"
#include "mcp-version.h"
#include "process.h"
#include "test.h"

#define CAPABILITIES "'" MCP_META_PREFIX "clientCapabilities':{}"
#define META_FOR(version) "'_meta':{'" MCP_META_VERSION "':'" version "'," CAPABILITIES "}"
#define META META_FOR("2026-07-28")
#define REQUEST(id, method, params)                                                                          \
    "{'jsonrpc':'2.0','id':" id ",'method':'" method "','params':{" params "}}"
#define CALL(id, tool) REQUEST(id, "tools/call", "'name':'" tool "'")
#define CANCEL(id) "{'jsonrpc':'2.0','method':'notifications/cancelled','params':{'requestId':" id "}}"

#define auto_server ON_EXIT(mcp_server_free)

/* The tool `block` writes 's' here when it starts, and 'c' when it is cancelled. */
static int events[2];

static json_t *run_tool(const McpCall *call, void *userdata) {
    if (str_equal(call->tool, "crash"))
        (void)raise(SIGKILL);
    if (str_equal(call->tool, "huge")) {
        auto_free char *text = padded("", 'x', 2 * MCP_MESSAGE_MAX);
        return json_pack("{s:s}", "content", text);
    }
    if (str_equal(call->tool, "block")) {
        mcp_call_progress(call, "half \x1b way");
        (void)!write(events[1], "s", 1);
        (void)poll(&(struct pollfd){.fd = call->channel, .events = POLLIN}, 1, -1);
        (void)!write(events[1], "c", 1);
    }
    return json_pack("{s:[{s:s%}],s:O}", "content", "text", BYTES("a\0b\xe2\x80\xa8"), "structuredContent",
                     call->arguments);
}

static McpToolbox toolbox = {.instructions = "Use it.", .call = run_tool};

static int set_up(void **state) {
    toolbox.tools = json_of("[{'name':'echo'},{'name':'block'},{'name':'crash'},{'name':'huge'}]");
    return pipe2(events, O_CLOEXEC);
}

static int tear_down(void **state) {
    json_decref(toolbox.tools);
    close(events[0]);
    return close(events[1]);
}

static void receive(McpServer *server, const char *text) {
    auto_json json_t *value = json_of(text);

    assert_ok(mcp_server_receive(server, value));
}

static json_t *await_message(McpServer *server) {
    json_t *message;

    while (!(message = mcp_server_next(server))) {
        assert_true(mcp_server_is_busy(server));
        assert_ok(mcp_server_wait(server, NULL, 0, FOREVER));
    }
    return message;
}

/* Returns the next message that is not a report of progress. */
static json_t *ask(McpServer *server, const char *text) {
    receive(server, text);
    for (;;) {
        auto_json json_t *message = await_message(server);
        if (!str_equal(json_get_text(message, "method", ""), "notifications/progress"))
            return TAKE(message);
    }
}

static void await_event(McpServer *server, char expected) {
    struct pollfd event = {.fd = events[0], .events = POLLIN};
    char seen;

    while (server && !event.revents)
        assert_ok(mcp_server_wait(server, &event, 1, FOREVER));
    assert_int_equal(read(events[0], &seen, 1), 1);
    assert_int_equal(seen, expected);
}

static json_int_t code_of(const json_t *response) {
    return json_integer_value(json_object_get(json_object_get(response, "error"), "code"));
}

static const json_t *in_result(const json_t *response, const char *key) {
    return json_object_get(json_object_get(response, "result"), key);
}

static void test_a_stateless_client_needs_no_handshake(void **state) {
    auto_server McpServer *server = mcp_server_new(&toolbox, 1, NULL);

    auto_json json_t *found = ask(server, REQUEST("1", "server/discover", META));
    assert_json(found,
                "{'jsonrpc':'2.0','id':1,'result':{'resultType':'complete','instructions':'Use it.',"
                "'supportedVersions':['2026-07-28','2025-11-25','2025-06-18','2025-03-26','2024-11-05'],"
                "'capabilities':{'tools':{}},'ttlMs':600000,'cacheScope':'private',"
                "'_meta':{'" MCP_META_PREFIX "serverInfo':{'name':'sbx','version':'" SBX_VERSION "'}}}}");

    auto_json json_t *list = ask(server, REQUEST("'a'", "tools/list", META));
    assert_true(json_equal(in_result(list, "tools"), toolbox.tools));
    assert_json(in_result(list, "cacheScope"), "'private'");

    auto_json json_t *called =
        ask(server, REQUEST("2", "tools/call", "'name':'echo','arguments':{'x':1}," META));
    assert_json(in_result(called, "structuredContent"), "{'x':1}");
    assert_json(in_result(called, "resultType"), "'complete'");
    assert_int_equal(
        json_string_length(json_object_get(json_array_get(in_result(called, "content"), 0), "text")), 6);

    auto_json json_t *acknowledged = ask(server, REQUEST("3", "subscriptions/listen", META));
    auto_json json_t *ended = await_message(server);
    assert_json(json_object_get(acknowledged, "params"),
                "{'notifications':{},'_meta':{'" MCP_META_PREFIX "subscriptionId':3}}");
    assert_json(json_object_get(in_result(ended, "_meta"), MCP_META_PREFIX "subscriptionId"), "3");
}

static void test_initialize_settles_a_version(void **state) {
    static const struct {
        const char *request, *version;
    } cases[] = {
        {REQUEST("1", "initialize", "'protocolVersion':'2024-11-05'"), "'2024-11-05'"},
        {REQUEST("1", "initialize", "'protocolVersion':'2025-06-18'"), "'2025-06-18'"},
        {REQUEST("1", "initialize", "'protocolVersion':'2026-07-28'"), "'2025-11-25'"},
        {REQUEST("1", "initialize", "'protocolVersion':'1999'"), "'2025-11-25'"},
    };

    for (EACH(row, cases)) {
        auto_server McpServer *server = mcp_server_new(&toolbox, 1, NULL);

        auto_json json_t *pong = ask(server, "{'jsonrpc':'2.0','id':0,'method':'ping'}");
        assert_json(pong, "{'jsonrpc':'2.0','id':0,'result':{}}");
        auto_json json_t *begun = ask(server, row->request);
        assert_json(in_result(begun, "protocolVersion"), row->version);
        auto_json json_t *called = ask(server, CALL("2", "echo"));
        assert_json(in_result(called, "structuredContent"), "{}");
        assert_null(in_result(called, "resultType"));
    }
}

static void test_each_mistake_has_its_code(void **state) {
    static const struct {
        const char *message;
        McpCode code;
        bool has_id;
    } cases[] = {
        {"7", MCP_INVALID_REQUEST},
        {"[" REQUEST("1", "ping", "") "]", MCP_INVALID_REQUEST},
        {REQUEST("null", "ping", ""), MCP_INVALID_REQUEST},
        {REQUEST("1.5", "ping", ""), MCP_INVALID_REQUEST},
        {"{'id':1,'method':'ping'}", MCP_INVALID_REQUEST, true},
        {"{'jsonrpc':'2.0','id':1}", MCP_INVALID_REQUEST, true},
        {"{'jsonrpc':'2.0','id':1,'method':'ping','params':[]}", MCP_INVALID_REQUEST, true},
        {REQUEST("1", "initialize", ""), MCP_INVALID_PARAMS, true},
        {REQUEST("1", "tools/list", ""), MCP_INVALID_PARAMS, true},
        {REQUEST("1", "server/discover", ""), MCP_INVALID_PARAMS, true},
        {REQUEST("1", "tools/list", "'_meta':{'" MCP_META_VERSION "':'2026-07-28'}"), MCP_INVALID_PARAMS,
         true},
        {REQUEST("1", "tools/list", "'cursor':'2'," META), MCP_INVALID_PARAMS, true},
        {REQUEST("1", "tools/list", META_FOR("2027-01-01")), MCP_UNSUPPORTED_VERSION, true},
        {REQUEST("1", "tools/call", META), MCP_INVALID_PARAMS, true},
        {REQUEST("1", "tools/call", "'name':'other'," META), MCP_INVALID_PARAMS, true},
        {REQUEST("1", "tools/call", "'name':'echo','arguments':[]," META), MCP_INVALID_PARAMS, true},
        {REQUEST("1", "tools/call", "'name':'crash'," META), MCP_INTERNAL_ERROR, true},
        {REQUEST("1", "tools/call", "'name':'huge'," META), MCP_INTERNAL_ERROR, true},
        {REQUEST("1", "ping", META), MCP_METHOD_NOT_FOUND, true},
        {REQUEST("1", "resources/list", META), MCP_METHOD_NOT_FOUND, true},
    };
    auto_server McpServer *server = mcp_server_new(&toolbox, 1, NULL);

    for (EACH(row, cases)) {
        auto_json json_t *response = ask(server, row->message);
        if (code_of(response) != row->code || (json_object_get(response, "id") != NULL) != row->has_id)
            fail_msg("%s gave %s", row->message, json_dumps(response, 0));
    }
    receive(server, "{'jsonrpc':'2.0','id':1,'result':{}}");
    receive(server, "{'error':7}");
    receive(server, "{'jsonrpc':'2.0','method':'tools/call','params':{'name':'crash'}}");
    receive(server, CANCEL("[]"));
    assert_null(mcp_server_next(server));
    assert_false(mcp_server_is_busy(server));
}

static void test_a_slow_call_reports_holds_up_no_other_and_can_be_cancelled(void **state) {
    size_t descriptors = count_descriptors();
    McpServer *server = mcp_server_new(&toolbox, 2, "2025-11-25");

    receive(server, REQUEST("1", "tools/call", "'name':'block','_meta':{'progressToken':'t'}"));
    await_event(server, 's');
    for (json_int_t last = 0;;) {
        auto_json json_t *report = await_message(server);
        const json_t *params = json_object_get(report, "params");
        assert_json(json_object_get(params, "progressToken"), "'t'");
        assert_int_equal(json_get_number(params, "progress", 0), ++last);
        if (str_equal(json_get_text(params, "message", ""), "half \\x1b way"))
            break;
    }
    /* An id of another type is another id. */
    receive(server, CANCEL("'1'"));
    auto_json json_t *twice = ask(server, CALL("1", "echo"));
    assert_int_equal(code_of(twice), MCP_INVALID_REQUEST);

    /* The second process must not keep the first one's channel open. */
    receive(server, CALL("2", "block"));
    await_event(server, 's');
    receive(server, CANCEL("1"));
    await_event(server, 'c');
    for (json_t *report; (report = mcp_server_next(server)); json_decref(report))
        assert_null(json_object_get(report, "id"));

    auto_json json_t *quick = ask(server, CALL("3", "echo"));
    assert_json(json_object_get(quick, "id"), "3");
    mcp_server_free(&server);
    await_event(NULL, 'c');
    assert_int_equal(count_descriptors(), descriptors);
}

static void test_calls_beyond_the_limits_wait_and_are_then_refused(void **state) {
    auto_server McpServer *server = mcp_server_new(&toolbox, 1, "2025-11-25");
    char text[256];

    receive(server, CALL("0", "block"));
    for (int id = 1; id < MCP_CALLS_MAX; id++) {
        snprintf(text, sizeof text, CALL("%d", "echo"), id);
        receive(server, text);
    }
    await_event(server, 's');
    auto_json json_t *refused = ask(server, CALL("'more'", "echo"));
    assert_int_equal(code_of(refused), MCP_INTERNAL_ERROR);

    receive(server, CANCEL("1"));
    receive(server, CANCEL("0"));
    for (int id = 2; id < MCP_CALLS_MAX; id++) {
        auto_json json_t *response = await_message(server);
        assert_int_equal(json_get_number(response, "id", 0), id);
    }
    await_event(NULL, 'c');
}

static void test_a_batch_is_answered_as_a_whole(void **state) {
    auto_server McpServer *server = mcp_server_new(&toolbox, 2, MCP_VERSION_WITH_BATCHES);

    receive(server,
            "[" CALL("1", "block") "," CALL("2", "echo") ",7," CANCEL("2") "," REQUEST("3", "ping", "") "]");
    await_event(server, 's');
    assert_null(mcp_server_next(server));
    auto_json json_t *first = ask(server, CANCEL("1"));
    assert_int_equal(json_array_size(first), 2);
    assert_int_equal(code_of(json_array_get(first, 0)), MCP_INVALID_REQUEST);
    assert_json(json_array_get(first, 1), "{'jsonrpc':'2.0','id':3,'result':{}}");
    await_event(NULL, 'c');

    auto_json json_t *second = ask(server, "[" CALL("1", "echo") "," CALL("2", "echo") "]");
    assert_int_equal(json_array_size(second), 2);
    auto_json json_t *empty = ask(server, "[]");
    assert_int_equal(code_of(empty), MCP_INVALID_REQUEST);
    receive(server, "[" CANCEL("9") "]");
    assert_null(mcp_server_next(server));
}

static void test_headers_must_agree_with_the_message(void **state) {
    static const char stateless[] = REQUEST("1", "tools/call", "'name':'echo'," META);
    static const struct {
        McpHeaders headers;
        const char *message;
        McpCode code;
    } cases[] = {
        {{"2026-07-28", "tools/call", "echo"}, stateless},
        {{"2026-07-28", "tools/call", "=?base64?ZWNobw==?="}, stateless},
        {{"2026-07-28", "tools/call", "=?base64?ZWNobwA=?="}, stateless, MCP_HEADER_MISMATCH},
        {{"2026-07-28", "tools/call", "=?base64?="}, stateless, MCP_HEADER_MISMATCH},
        {{"2026-07-28", "tools/call", "Echo"}, stateless, MCP_HEADER_MISMATCH},
        {{"2026-07-28", "tools/call", NULL}, stateless, MCP_HEADER_MISMATCH},
        {{"2026-07-28", "tools/list", "echo"}, stateless, MCP_HEADER_MISMATCH},
        {{"2026-07-28", NULL, "echo"}, stateless, MCP_HEADER_MISMATCH},
        {{"2025-11-25", "tools/call", "echo"}, stateless, MCP_HEADER_MISMATCH},
        {{NULL, "tools/call", "echo"}, stateless, MCP_HEADER_MISMATCH},
        {{"1", "tools/list"}, REQUEST("1", "tools/list", META_FOR("1")), MCP_UNSUPPORTED_VERSION},
        {{"2026-07-28", "tools/call", "echo"}, CALL("1", "echo"), MCP_INVALID_PARAMS},
        {{NULL}, CALL("1", "echo")},
        {{"2025-06-18"}, CALL("1", "echo")},
        {{"2025-06-18", "tools/call", "other"}, CALL("1", "echo"), MCP_HEADER_MISMATCH},
        {{"1"}, CALL("1", "echo"), MCP_UNSUPPORTED_VERSION},
        {{"1"}, REQUEST("1", "initialize", "")},
        {{"2026-07-28"}, CANCEL("1")},
        {{NULL}, "[" CALL("1", "echo") "]"},
        {{NULL, "tools/call", "echo"}, "[" CALL("1", "echo") "," CALL("2", "block") "]", MCP_HEADER_MISMATCH},
        {{"2025-06-18"}, "[" CALL("1", "echo") "]", MCP_INVALID_REQUEST},
        {{NULL}, "[null]", MCP_INVALID_REQUEST},
    };

    for (EACH(row, cases)) {
        auto_json json_t *value = json_of(row->message);
        auto_fault McpFault fault = {0};
        McpMessage message;

        int r = mcp_headers_admit(&row->headers, value, &message, &fault);
        if ((r < 0) != (row->code != 0) || fault.code != row->code)
            fail_msg("case %td gave %d: %s", row - cases, fault.code, fault.error.message);
    }
}

static void test_only_the_servers_own_origin_on_the_loopback_is_allowed(void **state) {
    assert_true(mcp_origin_is_allowed(NULL, "api.example"));
    assert_true(mcp_origin_is_allowed("http://localhost", "localhost"));
    assert_true(mcp_origin_is_allowed("https://[::1]:8470", "[::1]:8470"));
    assert_false(mcp_origin_is_allowed("http://localhost:3000", "localhost:8470"));
    assert_false(mcp_origin_is_allowed("http://localhost", NULL));
    assert_false(mcp_origin_is_allowed("http://localhost.example", "localhost.example"));
    assert_false(mcp_origin_is_allowed("http://preview.localhost", "preview.localhost"));
    assert_false(mcp_origin_is_allowed("null", "null"));
}

/* Values that JSON has and the server cannot take, and then two that it can. */
static const char *const awkward_values[] = {
    "\"\\u0000\"",
    "\"\\ud83d\"",
    "\"\xff\"",
    "1e999",
    "99999999999999999999",
    "{\"id\":1,\"id\":2}",
    "[[[[[[[[[[[[[[[[[0]]]]]]]]]]]]]]]]]",
    NULL /* stands for a string that is too long */,
    "{\"id\":\"inner\"}",
    "[\"\\\\\",\"\\\",\\\"id\\\":0}\"]",
};
#define REFUSED_VALUES (COUNT_OF(awkward_values) - 2)

/* Appends a ping with the members in any order, and returns whether the server has to refuse it. */
static bool add_random_ping(unsigned short seed[static 3], const json_t *id, Buffer *input) {
    size_t choice = random_below(seed, COUNT_OF(awkward_values));
    /* The long string takes time, so it is rare. */
    if (!awkward_values[choice] && random_below(seed, 20) > 0)
        choice = 0;
    auto_free char *long_text = awkward_values[choice] ? NULL : padded("\"", 'x', MCP_REQUEST_MAX);
    auto_free char *id_text =
        json_dumps(id, JSON_ENCODE_ANY | (random_below(seed, 2) ? JSON_ENSURE_ASCII : 0));
    auto_free char *id_member = text_format(" \"id\" :\t%s", id_text);
    auto_free char *params =
        text_format("\"params\":{\"x\":%s%s}", long_text ?: awkward_values[choice], long_text ? "\"" : "");
    const char *members[] = {id_member, params, "\"jsonrpc\":\"2.0\"", "\"method\":\"ping\""};
    size_t first = random_below(seed, COUNT_OF(members));

    auto_free char *line =
        text_format("{%s,%s,%s,%s}%s", members[first], members[(first + 1) % 4], members[(first + 2) % 4],
                    members[(first + 3) % 4], RANDOM_OF(seed, ((const char *[]){"\n", "\r\n", "\n \n"})));
    assert_ok(buffer_append(input, line, strlen(line)));
    return choice < REFUSED_VALUES;
}

static json_t *random_id(unsigned short seed[static 3]) {
    char text[40];

    if (random_below(seed, 2))
        return json_integer(jrand48(seed));
    size_t length = random_text(seed, text, sizeof text, "\"\\{}[],:id");
    return json_lossy(text, length);
}

static void test_every_request_is_answered_under_its_id_however_the_input_is_split(void **state) {
    unsigned short seed[3] = {15, 7, 28};

    for (int round = 0; round < 100; round++) {
        auto_server McpServer *server = mcp_server_new(&toolbox, 1, NULL);
        ON_EXIT(mcp_lines_done) McpLines lines = {0};
        auto_json json_t *ids = json_array();
        auto_buffer Buffer input = {0};
        bool is_refused[8];

        for (size_t i = 0; i < COUNT_OF(is_refused); i++) {
            json_array_append_new(ids, random_id(seed));
            is_refused[i] = add_random_ping(seed, json_array_get(ids, i), &input);
        }
        while (buffer_size(&input) > 0) {
            size_t size = 1 + random_below(seed, 1 + buffer_size(&input) / 10);
            assert_ok(mcp_lines_feed(&lines, buffer_data(&input), size, server));
            buffer_consume(&input, size);
        }
        for (size_t i = 0; i < COUNT_OF(is_refused); i++) {
            auto_json json_t *response = mcp_server_next(server);
            assert_true(json_equal(json_object_get(response, "id"), json_array_get(ids, i)));
            assert_int_equal(code_of(response) != 0, is_refused[i]);
        }
        assert_null(mcp_server_next(server));
    }
}

typedef struct Pipes {
    int input[2], output[2];
} Pipes;

static int serve_pipes(void *userdata) {
    const Pipes *pipes = userdata;

    close(pipes->input[1]);
    close(pipes->output[0]);
    (void)signal(SIGPIPE, SIG_IGN);
    return mcp_serve_stdio(&toolbox, pipes->input[0], pipes->output[1], -1, &(Error){0}) < 0;
}

static pid_t start_stdio(Pipes *pipes) {
    assert_ok(pipe(pipes->input));
    assert_ok(pipe(pipes->output));
    pid_t pid = process_spawn(&(Spawn){.function = serve_pipes, .userdata = pipes});
    assert_true(pid > 0);
    close(pipes->input[0]);
    close(pipes->output[1]);
    return pid;
}

static void send_line(const Pipes *pipes, const char *text) {
    auto_json json_t *value = json_of(text);
    auto_buffer Buffer line = {0};

    assert_ok(mcp_append_line(&line, value));
    assert_ok(write_all(pipes->input[1], buffer_data(&line), buffer_size(&line)));
}

static void test_stdio_takes_requests_while_the_client_does_not_read(void **state) {
    auto_free char *answers = NULL;
    size_t count = 0;
    Pipes pipes;

    /* The requests and the responses are each more than a pipe holds. */
    pid_t pid = start_stdio(&pipes);
    for (int i = 0; i < 2000; i++)
        send_line(&pipes, REQUEST("1", "tools/list", META));
    assert_ok(write_all(pipes.input[1], BYTES("no newline")));
    close(pipes.input[1]);

    assert_ok(fd_read_all(pipes.output[0], 10 * MIB, &answers, NULL));
    for (const char *at = answers; (at = strchr(at, '\n')); at++)
        count++;
    assert_int_equal(count, 2001);
    assert_int_equal(process_wait(pid), 0);
    close(pipes.output[0]);
}

static void test_stdio_cancels_its_calls_however_it_ends(void **state) {
    for (int way = 0; way < 3; way++) {
        Pipes pipes;

        pid_t pid = start_stdio(&pipes);
        send_line(&pipes, REQUEST("1", "tools/call", "'name':'block'," META));
        await_event(NULL, 's');
        if (way == 0)
            fd_close(&pipes.input[1]);
        else if (way == 1)
            fd_close(&pipes.output[0]);
        else
            assert_ok(kill(pid, SIGKILL));
        await_event(NULL, 'c');
        assert_int_equal(process_wait(pid), way == 2 ? 128 + SIGKILL : 0);
        fd_close(&pipes.input[1]);
        fd_close(&pipes.output[0]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_stateless_client_needs_no_handshake),
        cmocka_unit_test(test_initialize_settles_a_version),
        cmocka_unit_test(test_each_mistake_has_its_code),
        cmocka_unit_test(test_a_slow_call_reports_holds_up_no_other_and_can_be_cancelled),
        cmocka_unit_test(test_calls_beyond_the_limits_wait_and_are_then_refused),
        cmocka_unit_test(test_a_batch_is_answered_as_a_whole),
        cmocka_unit_test(test_headers_must_agree_with_the_message),
        cmocka_unit_test(test_only_the_servers_own_origin_on_the_loopback_is_allowed),
        cmocka_unit_test(test_every_request_is_answered_under_its_id_however_the_input_is_split),
        cmocka_unit_test(test_stdio_takes_requests_while_the_client_does_not_read),
        cmocka_unit_test(test_stdio_cancels_its_calls_however_it_ends),
    };

    return cmocka_run_group_tests(tests, set_up, tear_down);
}
