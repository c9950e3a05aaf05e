/* Splits a client's standard input into messages, one on each line. */
#pragma once

#include "mcp-server.h"

/* A zeroed McpLines is at the start of the input. */
typedef struct McpLines {
    Buffer line;
    bool is_too_long; /* The line is no longer kept, and is only searched for its id. */
    McpIdFinder finder;
} McpLines;

/* Gives each line that these bytes complete to the server. Fails only if memory runs out. */
int mcp_lines_feed(McpLines *lines, const void *data, size_t size, McpServer *server);
void mcp_lines_done(McpLines *lines);
