/* The receiver: a child of the supervisor that fetches a job file's Results=, as any other client would. */
#pragma once

#include "settings.h"

/* The only descriptors that the receiver starts with. */
#define RECEIVER_SOCKET STDIN_FILENO
#define RECEIVER_FOLDER STDOUT_FILENO

/* The receiver first sends this byte: 0 once it is confined, or the errno of the step that failed. */
typedef uint8_t ReceiverGreeting;

/* Runs in the receiver, once it has given up root. Returns its exit code. */
int receiver_run(const Settings *settings);

/* Runs in the supervisor. Waits for the greeting, and makes the connection non-blocking. */
int receiver_await_greeting(int connection, Error *error);
