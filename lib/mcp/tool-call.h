/* One call of a tool, and the result that it builds up.
 *
 * Some clients show a model only a result's content, and others only its structured form. So both have all of
 * the text. */
#pragma once

#include "mcp-toolbox.h"
#include "tool-definition.h"
#include "tool-sandbox.h"

/* In base64, this is the 5M that models' APIs take. */
#define TOOL_IMAGE_SIZE_MAX (3750 * KIB)

struct ToolCall {
    const McpCall *request;
    const ToolSandbox *sandbox;
    json_t *arguments; /* They have been checked. */

    json_t *text;       /* The first block of the content. Without one, the notes come first. */
    json_t *structured; /* It is NULL if the call has failed before it had a result. */
    Buffer notes;
    json_t *images;
    size_t image_bytes;
    bool is_error;
};

void tool_call_done(ToolCall *call);

/* Makes call->sandbox->connection lead to the sandbox. If that is new, a note says what it is like. */
int tool_connect(ToolCall *call, Error *error);

/* Takes both. */
int tool_set_result(ToolCall *call, json_t *text, json_t *structured, Error *error);
/* Adds one or more sentences for the model, which are kept apart from the output. */
void tool_note(ToolCall *call, const char *format, ...) PRINTF_LIKE(2, 3);

/* Returns the MIME type of an image that models can read, or NULL if the bytes do not begin as one. */
const char *tool_image_type(const void *bytes, size_t size);
/* Returns false if it is no such image, or if there is no room for it. */
bool tool_add_image(ToolCall *call, const Buffer *image);

/* As json_lossy(), but a NUL is replaced too, because many clients cannot pass one on. */
json_t *tool_text(const Buffer *bytes);

/* Returns the CallToolResult. */
json_t *tool_call_result(ToolCall *call);
