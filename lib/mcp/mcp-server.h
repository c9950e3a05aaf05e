/* A server of the Model Context Protocol, apart from its transport.
 *
 * A transport passes each of the client's messages to mcp_server_receive(), waits in mcp_server_wait(), and
 * sends on what mcp_server_next() gives. A mistake of the client's is answered, and is not returned. */
#pragma once

#include <poll.h>

#include "mcp-message.h"
#include "mcp-toolbox.h"

/* The most calls that have not finished, including those that wait for their turn to run. */
#define MCP_CALLS_MAX 128
/* The most descriptors of its own that a transport can wait for. */
#define MCP_TRANSPORT_FDS_MAX (MCP_BATCH_MAX + 2)
/* A call that has a progress token reports this often. */
#define MCP_PROGRESS_INTERVAL SECOND

typedef struct McpServer McpServer;

/* `negotiated` is the version that an earlier `initialize` has settled, or NULL. The toolbox must outlive the
 * server. */
McpServer *mcp_server_new(const McpToolbox *toolbox, unsigned calls_at_once, const char *negotiated);
/* Cancels all calls, and waits for their processes to end. */
void mcp_server_free(McpServer **pointer);

/* Takes a message or a batch. A call of a tool starts in the next mcp_server_wait(). */
int mcp_server_receive(McpServer *server, json_t *value);
/* Does what a notifications/cancelled for this id does. NULL cancels nothing. */
int mcp_server_cancel(McpServer *server, const json_t *id);

/* Runs the calls until one of them or one of the transport's `fds` has an event, a signal arrives, or the
 * deadline on the monotonic clock has passed. It may also return sooner. It sets the revents of `fds`. */
int mcp_server_wait(McpServer *server, struct pollfd *fds, size_t count, usec_t deadline);
/* Whether a request is still to be answered. */
bool mcp_server_is_busy(const McpServer *server);

/* Queues a message for the client, and takes ownership of it. NULL gives -ENOMEM. */
int mcp_server_send(McpServer *server, json_t *message);
/* Takes the oldest message for the client, or returns NULL. */
json_t *mcp_server_next(McpServer *server);
