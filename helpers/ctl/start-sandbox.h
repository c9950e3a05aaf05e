/* Starts a sandbox from the command line's options. `sbxctl run` and `sbxctl create` share this. */
#pragma once

#include "verb-options.h"

/* Reports a mistake in --workspace before a VM is started for nothing. A start does this itself. */
int start_check_workspace(const Options *options, Error *error);

/* Both leave the connection made to the new sandbox. After a failure too, a sandbox may have started. */

/* For a sandbox that ends after its first command. */
int start_sandbox_for_one_command(const Options *options, Connection *connection, Error *error);
/* For a sandbox that stays after sbxctl has exited. A NULL name gives it a random one. */
int start_held_sandbox(const Options *options, const char *name, Connection *connection, Error *error);
/* The same in two steps. A sandbox that is not claimed soon ends by itself. */
int launch_sandbox(const Options *options, const char *name, Connection *connection, Error *error);
int claim_held_sandbox(const Options *options, Connection *connection, Error *error);

/* Stops the sandbox, if one was started. */
void stop_started_sandbox(Connection *connection);
