/* Fuzzes what an MCP client sends: the lines of standard input, and the headers and body of a POST. A call of
 * a tool is accepted, but never started. */
#include "fuzz.h"
#include "mcp-headers.h"
#include "mcp-lines.h"
#include "mcp-version.h"

static McpToolbox toolbox;

void fuzz_set_up(void) {
    toolbox.tools = json_pack("[{s:s}]", "name", "shell");
}

static void check_message(const json_t *message) {
    const json_t *id = json_object_get(message, "id");
    const json_t *error = json_object_get(message, "error");

    REQUIRE(str_equal(json_get_text(message, "jsonrpc", ""), "2.0"));
    REQUIRE(!id || mcp_is_id(id));
    if (error)
        REQUIRE(is_safe_to_show(json_get_text(error, "message", "\n")) &&
                !json_object_get(message, "result"));
    else if (id)
        REQUIRE(json_is_object(json_object_get(message, "result")));
    else
        REQUIRE(json_get_text(message, "method", NULL));
}

static void collect_output(McpServer *server, Buffer *output) {
    for (json_t *message; (message = mcp_server_next(server)); json_decref(message)) {
        for (size_t i = 0; i < json_array_size(message); i++)
            check_message(json_array_get(message, i));
        if (json_array_size(message) == 0)
            check_message(message);
        REQUIRE(mcp_append_line(output, message) == 0);
    }
}

static void serve_in_pieces(Input input, size_t piece_size, Buffer *output) {
    ON_EXIT(mcp_server_free) McpServer *server = mcp_server_new(&toolbox, 1, NULL);
    ON_EXIT(mcp_lines_done) McpLines lines = {0};

    while (input.left > 0) {
        Input piece = take_bytes(&input, piece_size);
        REQUIRE(mcp_lines_feed(&lines, piece.at, piece.left, server) == 0);
    }
    collect_output(server, output);
}

static void run_stdio(Input input) {
    auto_buffer Buffer whole = {0}, split = {0};

    serve_in_pieces(input, input.left, &whole);
    serve_in_pieces(input, 1 + input.left % 7, &split);
    REQUIRE(same_bytes(input_of(&whole), input_of(&split)));
}

/* Where a text can be parsed, the finder must come to the same id. */
static void check_finder(Input text, const json_t *value) {
    ON_EXIT(mcp_id_finder_done) McpIdFinder finder = {0};
    const json_t *id = json_object_get(value, "id");

    mcp_id_finder_feed(&finder, text.at, text.left);
    if (finder.id)
        REQUIRE(json_equal(finder.id, id));
    else if (text.left < sizeof finder.member)
        REQUIRE(!mcp_is_id(id));
}

/* The first three lines are the headers, and an empty one was not sent. */
static void run_http(Input input) {
    auto_free char *version = take_line(&input);
    auto_free char *method = take_line(&input);
    auto_free char *name = take_line(&input);
    McpHeaders headers = {version[0] ? version : NULL, method[0] ? method : NULL, name[0] ? name : NULL};
    auto_fault McpFault fault = {0};
    auto_json json_t *value = NULL;
    auto_buffer Buffer output = {0};
    McpMessage message;

    if (!accepted(mcp_parse(input.at, input.left, &value, &fault), &fault.error))
        return;
    check_finder(input, value);
    if (!accepted(mcp_headers_admit(&headers, value, &message, &fault), &fault.error))
        return;

    ON_EXIT(mcp_server_free)
    McpServer *server = mcp_server_new(&toolbox, 1, mcp_headers_negotiated(&headers));
    REQUIRE(mcp_server_receive(server, value) == 0);
    collect_output(server, &output);
    if (!mcp_server_is_busy(server))
        return;
    /* A tool is about to run, and the headers must not have told a gateway anything else. */
    REQUIRE(!headers.method || str_equal(method, "tools/call"));
    REQUIRE(!headers.name || str_equal(name, "shell") || text_after(name, "=?base64?"));
    REQUIRE(mcp_headers_negotiated(&headers) || (headers.method && headers.name));
}

void fuzz_one(Input input) {
    fuzz_choose((Parser[]){{'s', run_stdio}, {'h', run_http}, {0}}, input);
}
