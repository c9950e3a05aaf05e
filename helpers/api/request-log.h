/* The journal's record of each request. */
#pragma once

#include "http-call.h"

void log_call(const Call *call, usec_t duration);
/* For a call of a tool at /mcp. It runs in the call's process, because only that knows the sandbox. */
void log_tool_call(const Call *call, const char *tool, bool has_failed);
