/* The stdio transport of the Model Context Protocol. */
#pragma once

#include "mcp-toolbox.h"

/* Serves one client until its input ends, nobody reads the output any more, or `interrupt` becomes readable.
 * The calls that have not finished by then are cancelled, and this returns once their processes have ended.
 * `interrupt` may be -1. */
int mcp_serve_stdio(const McpToolbox *toolbox, int input, int output, int interrupt, Error *error);
