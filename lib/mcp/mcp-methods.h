/* The results of the protocol's methods. Only tools/call takes time, and mcp-server.c runs that. */
#pragma once

#include "mcp-message.h"
#include "mcp-toolbox.h"

/* Makes the result of any request but tools/call. *ret is NULL if memory ran out. */
int mcp_answer(const McpToolbox *toolbox, const McpMessage *request, json_t **ret, McpFault *fault);
/* The notification that must precede the result of subscriptions/listen. */
json_t *mcp_acknowledge_subscription(const McpMessage *request);

/* Checks that a tools/call names one of the tools, and that its arguments are an object. */
int mcp_check_tool_call(const McpToolbox *toolbox, const McpMessage *request, McpFault *fault);

/* Makes the response, and adds to the result what the request's version asks of every result. It takes
 * ownership of the result, and returns NULL if memory ran out. */
json_t *mcp_respond(const McpMessage *request, json_t *result);
