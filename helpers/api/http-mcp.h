/* /mcp: the Model Context Protocol over Streamable HTTP. See sbx.mcp(7). */
#pragma once

#include "http-call.h"

int handle_mcp_message(Call *call, Error *error);
int handle_mcp_end(Call *call, Error *error);
