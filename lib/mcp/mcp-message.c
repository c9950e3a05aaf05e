/* Reading and making the JSON-RPC messages of the Model Context Protocol. */
#include "mcp-message.h"

#include <stdarg.h>

#include "json-bounded.h"

void mcp_fault_done(McpFault *fault) {
    json_decref(TAKE(fault->data));
}

int mcp_refuse(McpFault *fault, McpCode code, const char *format, ...) {
    char text[sizeof fault->error.message];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fault->code = code;
    return error_set(&fault->error, EBADMSG, "%s", text);
}

int mcp_parse(const void *text, size_t size, json_t **ret, McpFault *fault) {
    Error error = {0};

    if (json_parse_bounded(text, size, "the message", ret, &error) < 0)
        return mcp_refuse(fault, MCP_PARSE_ERROR, "%s", error.message);
    return 0;
}

bool mcp_is_id(const json_t *value) {
    if (json_is_string(value))
        return json_string_length(value) <= MCP_ID_MAX;
    return json_is_integer(value);
}

int mcp_message_read(const json_t *value, McpMessage *message, McpFault *fault) {
    json_t *id = json_object_get(value, "id");
    json_t *params = json_object_get(value, "params");
    bool has_outcome = json_object_get(value, "result") || json_object_get(value, "error");

    *message = (McpMessage){.kind = MCP_RESPONSE};
    /* A response is never answered, not even a malformed one, or two peers could trade errors for ever. */
    if (has_outcome && !json_object_get(value, "method"))
        return 0;

    message->kind = id ? MCP_REQUEST : MCP_NOTIFICATION;
    message->id = mcp_is_id(id) ? id : NULL;
    message->method = json_get_text(value, "method", NULL);
    message->params = json_is_null(params) ? NULL : params;
    if (!str_equal(json_get_text(value, "jsonrpc", ""), "2.0"))
        return mcp_refuse(fault, MCP_INVALID_REQUEST,
                          "a message must be an object with \"jsonrpc\": \"2.0\"");
    if (id && !message->id)
        return mcp_refuse(fault, MCP_INVALID_REQUEST,
                          "id must be an integer, or a string of at most %d bytes", MCP_ID_MAX);
    if (!message->method)
        return mcp_refuse(fault, MCP_INVALID_REQUEST, "method must be a string");
    if (message->params && !json_is_object(message->params))
        return mcp_refuse(fault, MCP_INVALID_REQUEST, "params must be an object");
    return 0;
}

json_t *mcp_message_meta(const McpMessage *message, const char *key) {
    return json_object_get(json_object_get(message->params, "_meta"), key);
}

json_t *mcp_cancelled_id(const McpMessage *message) {
    if (message->kind != MCP_NOTIFICATION || !str_equal(message->method, "notifications/cancelled"))
        return NULL;
    json_t *id = json_object_get(message->params, "requestId");
    return mcp_is_id(id) ? id : NULL;
}

static void add_to_member(McpIdFinder *finder, char c) {
    if (finder->member_size < sizeof finder->member)
        finder->member[finder->member_size++] = c;
}

static void end_member(McpIdFinder *finder) {
    char object[sizeof finder->member + sizeof "{}"];
    size_t size = finder->member_size;
    auto_json json_t *parsed = NULL;

    finder->member_size = 0;
    if (finder->id || size == sizeof finder->member)
        return;
    object[0] = '{';
    memcpy(object + 1, finder->member, size);
    object[size + 1] = '}';
    if (json_parse_object(object, size + 2, &parsed) < 0)
        return;
    json_t *id = json_object_get(parsed, "id");
    if (mcp_is_id(id))
        finder->id = json_incref(id);
}

static void take_character(McpIdFinder *finder, char c) {
    if (finder->in_string) {
        finder->in_string = finder->after_backslash || c != '"';
        finder->after_backslash = !finder->after_backslash && c == '\\';
    } else if (c == '"')
        finder->in_string = true;
    else if (c == '{' || c == '[') {
        finder->depth++;
        if (finder->depth == 1)
            return;
    } else if (c == ',' && finder->depth == 1) {
        end_member(finder);
        return;
    } else if ((c == '}' || c == ']') && finder->depth > 0) {
        finder->depth--;
        if (finder->depth == 0)
            end_member(finder);
    }
    if (finder->depth > 0)
        add_to_member(finder, c);
}

void mcp_id_finder_feed(McpIdFinder *finder, const void *text, size_t size) {
    for (size_t i = 0; i < size; i++)
        take_character(finder, ((const char *)text)[i]);
}

void mcp_id_finder_done(McpIdFinder *finder) {
    json_decref(finder->id);
    *finder = (McpIdFinder){0};
}

json_t *mcp_result(json_t *id, json_t *result) {
    return json_pack("{s:s,s:O,s:o}", "jsonrpc", "2.0", "id", id, "result", result);
}

json_t *mcp_notification(const char *method, json_t *params) {
    return json_pack("{s:s,s:s,s:o}", "jsonrpc", "2.0", "method", method, "params", params);
}

json_t *mcp_error(json_t *id, const McpFault *fault) {
    return json_pack("{s:s,s:O*,s:{s:i,s:s,s:O*}}", "jsonrpc", "2.0", "id", id, "error", "code", fault->code,
                     "message", fault->error.message, "data", fault->data);
}

json_t *mcp_error_for_text(const void *text, size_t size, const McpFault *fault) {
    ON_EXIT(mcp_id_finder_done) McpIdFinder finder = {0};

    mcp_id_finder_feed(&finder, text, size);
    return mcp_error(finder.id, fault);
}

int mcp_append_line(Buffer *out, const json_t *value) {
    /* Some clients split their input at any of Unicode's line separators, so only ASCII is sent. */
    auto_free char *text =
        json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(16));
    if (!text)
        return -ENOMEM;

    /* The newline takes the place of the NUL. */
    size_t length = strlen(text);
    text[length] = '\n';
    return buffer_append(out, text, length + 1);
}
