/* Tells a model how a call ended: whether its code was at fault, and what to do next. */
#pragma once

#include "tool-call.h"

/* For a tool that has returned `code` and `error`. */
void tool_explain_failure(ToolCall *call, int code, Error *error);

/* For the record of an execution that had this timeout. It says nothing about a plain success. */
void tool_explain_execution(ToolCall *call, const json_t *record, usec_t timeout);
