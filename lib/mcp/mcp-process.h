/* The child process in which one call of a tool runs. */
#pragma once

#include "mcp-toolbox.h"

#define MCP_PROGRESS_MAX 256

typedef struct McpProcess {
    pid_t pid;
    int pidfd;   /* It becomes readable when the process has exited. It is -1 if there is no process. */
    int channel; /* It is -1 once the process has said all that it will. */
    Buffer input;

    char progress[MCP_PROGRESS_MAX]; /* The newest text of mcp_call_progress(). */
    json_t *result;
} McpProcess;

#define MCP_PROCESS_NONE ((McpProcess){.pidfd = -1, .channel = -1})

typedef struct McpJob {
    const McpToolbox *toolbox;
    const char *tool;
    const json_t *arguments;
    /* The channels of the other calls, which the child must close. A call learns that the server has died
     * from the end of its channel. */
    const int *other_channels;
    size_t other_count;
} McpJob;

int mcp_process_start(McpProcess *process, const McpJob *job);
/* Reads what has arrived, without waiting. The channel is closed after the result, or if none can come. */
void mcp_process_read(McpProcess *process);
/* Asks the call to stop, by closing its channel. */
void mcp_process_cancel(McpProcess *process);
/* Kills the process if it still runs, and reaps it. */
void mcp_process_done(McpProcess *process);
