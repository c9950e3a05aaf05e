/* The sandbox behind the tools of /mcp. It is the one that has an alias, and it has a key's rights. */
#pragma once

#include "mcp-toolbox.h"
#include "service-request.h"
#include "tool-sandbox.h"

typedef struct McpTenancy {
    Request *request;
    const char *alias;
    json_t *order; /* A SandboxRequest, for a sandbox that has to be made. */
    bool is_kept;  /* The user has chosen the alias. Otherwise the sandbox ends an hour into its sleep. */

    ToolSandbox sandbox; /* mcp_api_open() sets it. */
} McpTenancy;

/* It starts no sandbox. The tenancy must outlive the toolbox, and the caller frees ret->tools. */
int mcp_api_open(McpTenancy *tenancy, McpToolbox *ret, Error *error);
/* Removes the sandbox and its checkpoints. It succeeds if there are none. */
int mcp_api_end(McpTenancy *tenancy, Error *error);
