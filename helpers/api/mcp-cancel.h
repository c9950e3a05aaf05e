/* Carries a cancellation from the process that receives it to the process that runs the call.
 *
 * A client that began with `initialize` cancels a call with a second HTTP request, which comes on another
 * connection. `session` stands for the key and the session, so that nobody else can name the call. */
#pragma once

#include "json.h"

/* Returns a descriptor that becomes readable when somebody asks for the cancellation. */
int mcp_cancel_listen(const char *session, const json_t *id);
/* Whether the descriptor became readable for a true cancellation. */
bool mcp_cancel_receive(int listener);
/* It does nothing if there is no such call. */
void mcp_cancel_send(const char *session, const json_t *id);
