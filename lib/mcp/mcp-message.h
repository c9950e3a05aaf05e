/* Reading and making the JSON-RPC messages of the Model Context Protocol. */
#pragma once

#include "json.h"

/* The most that a client's message may take as JSON text. */
#define MCP_REQUEST_MAX (4 * MIB)
/* The most messages in a batch. */
#define MCP_BATCH_MAX 32
/* The longest string that may be an id or a progress token. */
#define MCP_ID_MAX 256

typedef enum McpCode {
    MCP_PARSE_ERROR = -32700,
    MCP_INVALID_REQUEST = -32600,
    MCP_METHOD_NOT_FOUND = -32601,
    MCP_INVALID_PARAMS = -32602,
    MCP_INTERNAL_ERROR = -32603,
    MCP_HEADER_MISMATCH = -32020,
    MCP_UNSUPPORTED_VERSION = -32022,
} McpCode;

/* Why a message is refused. */
typedef struct McpFault {
    McpCode code;
    Error error;
    json_t *data; /* The error's member `data`, or NULL. */
} McpFault;

void mcp_fault_done(McpFault *fault);
#define auto_fault ON_EXIT(mcp_fault_done)
/* Fills in the fault, and returns -EBADMSG. */
int mcp_refuse(McpFault *fault, McpCode code, const char *format, ...) PRINTF_LIKE(3, 4);

typedef enum McpKind {
    MCP_REQUEST,
    MCP_NOTIFICATION,
    MCP_RESPONSE, /* The server sends no requests, so it ignores these. */
} McpKind;

/* The members point into the value that the message was read from. */
typedef struct McpMessage {
    McpKind kind;
    json_t *id;
    const char *method;
    json_t *params; /* An object, or NULL. */
} McpMessage;

/* Parses the text of a message, or of a batch of them. */
int mcp_parse(const void *text, size_t size, json_t **ret, McpFault *fault);
/* After a failure, message->id is still set if the value has a valid id. */
int mcp_message_read(const json_t *value, McpMessage *message, McpFault *fault);
/* A member of the message's `_meta`, or NULL. */
json_t *mcp_message_meta(const McpMessage *message, const char *key);
/* The id of the request that the message cancels, or NULL if it is no cancellation. */
json_t *mcp_cancelled_id(const McpMessage *message);
/* Whether the value may be an id or a progress token. */
bool mcp_is_id(const json_t *value);

/* Finds the id of a request that is too long to keep, or cannot be parsed. A client would wait in vain for
 * the answer to that request if the error had no id. A zeroed finder is at the start of a message. */
typedef struct McpIdFinder {
    size_t depth;
    bool in_string, after_backslash;
    /* The current member of the outermost object. There is room for an id that is all escapes. */
    char member[6 * MCP_ID_MAX + 32];
    size_t member_size;
    json_t *id;
} McpIdFinder;

void mcp_id_finder_feed(McpIdFinder *finder, const void *text, size_t size);
void mcp_id_finder_done(McpIdFinder *finder);

/* These take ownership of `result` and `params`. They return NULL if that is NULL, or if memory runs out. */
json_t *mcp_result(json_t *id, json_t *result);
json_t *mcp_notification(const char *method, json_t *params);
/* `id` may be NULL. */
json_t *mcp_error(json_t *id, const McpFault *fault);
/* The error for a text that mcp_parse() has refused. */
json_t *mcp_error_for_text(const void *text, size_t size, const McpFault *fault);

/* Appends a value as one line of JSON. It appends nothing if it fails. */
int mcp_append_line(Buffer *out, const json_t *value);
