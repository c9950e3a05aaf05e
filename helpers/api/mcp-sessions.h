/* Remembers which MCP sessions their clients have ended, because the protocol wants 404 for those.
 *
 * The memory is small, and is lost in a restart. A session that has been forgotten gets a new sandbox at its
 * next call, so no protection rests on this. */
#pragma once

#include "text-hash.h"

/* Call this once, before the first fork. */
int mcp_sessions_init(void);

void mcp_session_mark_ended(TextHash session);
bool mcp_session_has_ended(TextHash session);
