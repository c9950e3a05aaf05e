/* Splits a client's standard input into messages. A bad line gets an error, and the next is read as usual. */
#include "mcp-lines.h"

#include <ctype.h>

#include "format.h"

void mcp_lines_done(McpLines *lines) {
    buffer_done(&lines->line);
    mcp_id_finder_done(&lines->finder);
    lines->is_too_long = false;
}

static int add_to_line(McpLines *lines, const char *data, size_t size) {
    Buffer *line = &lines->line;

    if (!lines->is_too_long && buffer_size(line) + size <= MCP_REQUEST_MAX)
        return buffer_append(line, data, size);
    lines->is_too_long = true;
    mcp_id_finder_feed(&lines->finder, buffer_data(line), buffer_size(line));
    buffer_done(line);
    mcp_id_finder_feed(&lines->finder, data, size);
    return 0;
}

static bool is_blank(const Buffer *line) {
    for (size_t i = 0; i < buffer_size(line); i++)
        if (!isspace(buffer_data(line)[i]))
            return false;
    return true;
}

static int deliver_line(const McpLines *lines, McpServer *server) {
    const Buffer *line = &lines->line;
    auto_fault McpFault fault = {0};
    auto_json json_t *value = NULL;

    if (lines->is_too_long) {
        mcp_refuse(&fault, MCP_INVALID_REQUEST, "the message is larger than the limit of %s",
                   format_size(MCP_REQUEST_MAX).text);
        return mcp_server_send(server, mcp_error(lines->finder.id, &fault));
    }
    if (is_blank(line))
        return 0;
    if (mcp_parse(buffer_data(line), buffer_size(line), &value, &fault) < 0)
        return mcp_server_send(server, mcp_error_for_text(buffer_data(line), buffer_size(line), &fault));
    return mcp_server_receive(server, value);
}

int mcp_lines_feed(McpLines *lines, const void *data, size_t size, McpServer *server) {
    const char *at = data;
    const char *end = at + size;

    while (at < end) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        int r = add_to_line(lines, at, (size_t)((newline ?: end) - at));
        if (r < 0 || !newline)
            return r;
        r = deliver_line(lines, server);
        mcp_lines_done(lines);
        if (r < 0)
            return r;
        at = newline + 1;
    }
    return 0;
}
