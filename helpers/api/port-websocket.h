/* A connection to a sandbox's port, as a WebSocket. That is the one upgrade which every reverse proxy passes.
 */
#pragma once

#include "http-call.h"

/* The handler of connectPort. It serves the whole WebSocket, and sets the reply's status to 101 if it got
 * that far. The HTTP connection must then be closed, with no reply sent. */
int port_websocket_serve(Call *call, Error *error);
