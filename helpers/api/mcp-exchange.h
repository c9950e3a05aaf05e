/* The answering of one POST to /mcp, which holds a message or a batch. */
#pragma once

#include "mcp-sandbox.h"
#include "mcp-server.h"

typedef struct McpExchange McpExchange;

typedef struct McpOrigin {
    const char *negotiated; /* As for mcp_server_new(). */
    /* As for mcp-cancel.h. A client that has no session cancels a call by closing the connection. */
    const char *session;
    /* Runs in the process of each call of a tool, after the call. */
    void (*after_call)(const char *tool, const json_t *result, void *userdata);
    void *userdata;
} McpOrigin;

/* The tenancy is copied, but its request must outlive the exchange. */
int mcp_exchange_new(const McpTenancy *tenancy, const McpOrigin *origin, json_t *message, McpExchange **ret,
                     Error *error);
/* It waits until the calls' processes have ended. */
void mcp_exchange_free(McpExchange **pointer);

/* Both return -EPIPE if the client has cancelled by hanging up. */

/* Waits for at most `timeout`. Gives the response if it is all of the answer, and otherwise leaves *ret as it
 * is. */
int mcp_exchange_wait(McpExchange *exchange, usec_t timeout, json_t **ret);
/* Waits to the end, and drops the notifications. A cancelled call has no response, which leaves *ret as it
 * is. */
int mcp_exchange_wait_for_response(McpExchange *exchange, json_t **ret);

/* Waits for the next bytes of the answer as server-sent events, and returns their count, or 0 at its end. */
ssize_t mcp_exchange_read(McpExchange *exchange, char *out, size_t room);
