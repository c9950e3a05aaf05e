/* The tools that sbx offers over MCP. sbx.mcp(7) describes them. */
#pragma once

#include "mcp-toolbox.h"
#include "tool-sandbox.h"

/* Makes a toolbox whose calls use the sandbox, which must outlive it. The caller frees ret->tools. */
int tool_list_open(ToolSandbox *sandbox, McpToolbox *ret, Error *error);
