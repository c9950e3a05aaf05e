/* What the protocol needs of the tools. The protocol knows no tool, and the tools know no transport.
 *
 * Each call runs in a child process of its own, on either transport. So a call may block, and holds up no
 * other. What it changes in memory is lost when it returns, unless that memory is shared. */
#pragma once

#include "json.h"

typedef struct McpCall {
    const char *tool;        /* It is the name of a tool in the list. */
    const json_t *arguments; /* It is an object, which nothing has checked against the tool's schema. */
    /* Leads to the server. It becomes readable when the call is cancelled or the client has gone, and
     * client_set_interrupt() has been called with it. */
    int channel;
} McpCall;

/* Says in one short line what a slow call is doing. The server shows the newest line to a client that asked
 * for progress, and reports progress at intervals even if this is never called. */
void mcp_call_progress(const McpCall *call, const char *text);

typedef struct McpToolbox {
    const char *instructions; /* For the model, or NULL. */
    /* An array of Tool objects, as the newest specification has them. */
    json_t *tools;
    /* Runs in the call's process, and returns a CallToolResult: `content`, and optionally `structuredContent`
     * and `isError`. Every failure, a wrong argument included, is such a result, so that the model sees it.
     * NULL means that memory ran out. A cancelled call should stop its work in the guest and return; its
     * result is dropped, and its process is killed if it takes longer than MCP_CANCEL_TIMEOUT. */
    json_t *(*call)(const McpCall *call, void *userdata);
    void *userdata;
} McpToolbox;

#define MCP_CANCEL_TIMEOUT (2 * MINUTE)
/* The most that a result may take as JSON text. */
#define MCP_MESSAGE_MAX (16 * MIB)
