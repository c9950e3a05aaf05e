/* The rules for the headers of a message that comes over Streamable HTTP. */
#pragma once

#include "mcp-message.h"

/* A header that was not sent is NULL. */
typedef struct McpHeaders {
    const char *version; /* MCP-Protocol-Version */
    const char *method;  /* Mcp-Method */
    const char *name;    /* Mcp-Name */
} McpHeaders;

/* Takes the headers Origin and Host, either of which may be NULL. No web page is allowed. Some programs send
 * the server's own origin, which is allowed only on the loopback, because any other name could be one that a
 * page has rebound to this host. */
bool mcp_origin_is_allowed(const char *origin, const char *host);

/* The version that the client has negotiated with `initialize`, or NULL if the headers name another. */
const char *mcp_headers_negotiated(const McpHeaders *headers);

/* Reads a message or a batch, and checks the headers against it. Every fault calls for the HTTP status 400.
 * For a batch, `message` gets only its kind, which is MCP_REQUEST if the batch has a request.
 *
 * A gateway may allow or deny a tool by the headers alone. So a header must agree with the message, even in a
 * version that does not require the header. */
int mcp_headers_admit(const McpHeaders *headers, const json_t *value, McpMessage *message, McpFault *fault);
