/* A process's output and its end, as envd's stream of events. */
#pragma once

#include "connect-call.h"
#include "envd-process-table.h"

/* Sends the start event and all that follows, from the watch's offsets on. The watch must pace the process,
 * which then waits for a slow client and so loses no output. */
int process_send_events(ConnectStream *client, const GuestProcess *process, Watch *watch, Error *error);
