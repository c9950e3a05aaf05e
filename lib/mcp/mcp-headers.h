/* The rules for the headers of a message that comes over Streamable HTTP. */
#pragma once

#include "mcp-message.h"

/* A header that was not sent is NULL. */
typedef struct McpHeaders {
    const char *version; /* MCP-Protocol-Version */
    const char *method;  /* Mcp-Method */
    const char *name;    /* Mcp-Name */
} McpHeaders;

/* The version that the client has negotiated with `initialize`, or NULL if the headers name another. */
const char *mcp_headers_negotiated(const McpHeaders *headers);

/* Checks one message that is not part of a batch. Every fault calls for the HTTP status 400.
 *
 * A gateway may allow or deny a tool by the headers alone. So a header must agree with the message, even in a
 * version that does not require the header. */
int mcp_headers_check(const McpHeaders *headers, const McpMessage *message, McpFault *fault);
/* A batch has no one method or name that a header could agree with. */
int mcp_headers_check_batch(const McpHeaders *headers, McpFault *fault);
