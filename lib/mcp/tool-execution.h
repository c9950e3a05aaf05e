/* Runs one execution for a tool, and turns its output and its ending into the call's result. */
#pragma once

#include "long-output.h"
#include "tool-call.h"

/* The guest's folder for long outputs and for the logs of background jobs. */
#define TOOL_OUTPUT_FOLDER "/tmp/sbx-output"

#define TIMEOUT_ARGUMENT                                                                                     \
    { "timeout_seconds", MEMBER_NUMBER }
/* clang-format off */
#define EXECUTION_RESULTS                                                                                    \
    {"output", MEMBER_TEXT, .is_required = true},                                                            \
    {"status", MEMBER_TEXT, .is_required = true},                                                            \
    {"exit_code", MEMBER_NUMBER}
/* clang-format on */

typedef struct ToolExecution ToolExecution;
struct ToolExecution {
    ToolCall *call;
    /* These are optional. */
    const char *input;
    size_t input_size;
    int (*on_report)(ToolExecution *execution, const void *data, size_t size);
    void *userdata;

    /* tool_execution_run() sets the rest. */
    usec_t timeout;
    uint32_t id;
    LongOutput output; /* Standard output and standard error, as they arrived. */
    json_t *record;
};

void tool_execution_done(ToolExecution *execution);
#define auto_execution ON_EXIT(tool_execution_done)

/* Takes ownership of the supervisor's `exec` request, and adds the timeout to it. The sandbox must be
 * connected. A failure means that nothing has run, or that the call was cancelled. */
int tool_execution_run(ToolExecution *execution, json_t *request, Error *error);

/* Sets the result, with the members of EXECUTION_RESULTS. It does not explain the ending. */
int tool_execution_set_result(ToolExecution *execution, Error *error);
/* The same, and it explains the ending. */
int tool_execution_conclude(ToolExecution *execution, Error *error);
