#pragma once

#include "tool-definition.h"

/* The name of the kept shell, as in sbx.shell(7). */
#define TOOL_SHELL_NAME "mcp"

extern const Tool tool_shell;
