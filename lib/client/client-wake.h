/* Connects to a sandbox for work that needs its guest. */
#pragma once

#include "client.h"

/* Every command, file call and connection to a port starts with this. It connects as client_connect() does,
 * but first wakes a sandbox that has paused itself. A sandbox that was paused by hand stays paused, and gives
 * -ESHUTDOWN.
 *
 * The sandbox does not pause itself between this call and the end of the first request on the connection, so
 * the caller never has to send a request twice. A wake starts a new run, and so changes
 * connection->invocation. */
int client_connect_awake(Connection *connection, Error *error);
