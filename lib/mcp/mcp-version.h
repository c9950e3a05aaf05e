/* The versions of the protocol that are served, which are of two generations.
 *
 * From 2026-07-28 on the protocol is stateless, and each request states its version. In the earlier versions,
 * a client begins with `initialize`, which settles the version of its later requests. */
#pragma once

#include "mcp-message.h"

#define MCP_META_PREFIX "io.modelcontextprotocol/"
#define MCP_META_VERSION MCP_META_PREFIX "protocolVersion"

/* This is the only version that has batches. It is also the last whose HTTP requests do not name their
 * version. */
#define MCP_VERSION_WITH_BATCHES "2025-03-26"

/* Returns an array of all of them, newest first. */
json_t *mcp_versions(void);
/* Returns a constant copy of a version that begins with `initialize`, or NULL for any other text. */
const char *mcp_find_handshake_version(const char *version);
/* The version with which to answer `initialize`. */
const char *mcp_negotiate_version(const char *wanted);
/* Refuses a version that is not served. */
int mcp_check_version(const char *version, McpFault *fault);

static inline bool mcp_is_stateless(const McpMessage *message) {
    return mcp_message_meta(message, MCP_META_VERSION) != NULL;
}

/* Checks what a stateless request must have in `_meta`. Another request needs a `negotiated` version, unless
 * it may come before the handshake. */
int mcp_check_request(const McpMessage *request, const char *negotiated, McpFault *fault);
/* Checks that the version has batches, and the size of this one. */
int mcp_check_batch(const json_t *batch, const char *negotiated, McpFault *fault);
