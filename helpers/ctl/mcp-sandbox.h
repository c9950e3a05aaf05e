/* The sandbox behind the tools of `sbxctl mcp`. It has the user's own rights, and the command line's limits.
 */
#pragma once

#include "mcp-toolbox.h"
#include "verb-options.h"

/* Checks the options and starts the keeper (mcp-keeper.h), but no sandbox. */
int mcp_local_open(const Options *options, McpToolbox *ret, Error *error);
/* Call it once no call is running. It fetches the results, removes a sandbox that has no name to keep, and
 * frees the toolbox. */
int mcp_local_close(McpToolbox *toolbox, Error *error);
