/* Connects to a sandbox for work that needs its guest, and wakes it if it sleeps. */
#pragma once

#include "client.h"
#include "sleep-terms.h"

/* Every command, file call and connection to a port starts with this. It connects as client_connect() does,
 * but first wakes a sandbox that has paused itself. One that was paused by hand, or has Wake=manual, stays
 * paused and gives -ESHUTDOWN.
 *
 * The sandbox does not pause itself while the connection waits between requests, so the caller never has to
 * send a request twice. A wake starts a new run, and so changes connection->invocation. */
int client_connect_awake(Connection *connection, Error *error);
/* The same for a request about one execution. If the execution had ended before the sandbox fell asleep, the
 * record has all there is to know, so this gives -ESHUTDOWN and does not wake the sandbox. */
int client_connect_for_execution(Connection *connection, uint32_t id, Error *error);

/* Opens the snapshot of a sandbox's last pause. The reason is no_sandbox if there is none. */
int client_open_pause(const char *name, Error *error);
/* Opens the snapshot of a sandbox that is paused, or is being resumed. It fails once the run that was resumed
 * from that snapshot has ended. `is_starting` says that the connection has found a run that is not ready. */
int client_open_current_pause(const Connection *connection, bool is_starting);
/* Returns false unless the sandbox has paused itself and is still paused. */
bool client_find_sleep_terms(const Connection *connection, SleepTerms *ret);
/* Whether the run that the connection has lost ended by falling asleep, so that client_connect_awake() would
 * reach the sandbox again. */
bool client_is_asleep(const Connection *connection);
