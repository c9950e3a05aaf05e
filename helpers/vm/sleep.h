/* Pausing the sandbox when it is idle or its TTL has run out: OnIdle= and OnTTL=. */
#pragma once

#include "control-server.h"
#include "settings.h"

/* Whether the sandbox pauses when a limit is reached, and so must not be ended for it. `action` is
 * KEY_ON_IDLE or KEY_ON_TTL. */
bool sleep_replaces_ending(Key action);
/* Whether the channel is a job file's command that does not keep its sandbox from falling asleep. */
bool sleep_overlooks(const Channel *channel);
/* Whether the save that is under way is the sandbox falling asleep. */
bool sleep_is_saving(void);
/* Why the last attempt to fall asleep failed, or NULL. */
const char *sleep_problem(void);
/* Adds the settings for sleep to a description of the sandbox. */
void sleep_describe(json_t *sandbox);
/* Refuses the settings of a `configure` request that ask a sandbox for one command to pause. */
int sleep_check_requested(const json_t *settings, Error *error);

/* Call it when the workload first runs. */
void sleep_on_started(usec_t current);
/* The request `stay`, after which the sandbox stays awake for that client. */
int sleep_handle_stay(Client *client, const json_t *request, Error *error);

/* The connection to sbx-sleep is served like a client's, but has two requests of its own and no others. */
bool sleep_client_is_service(const Client *client);
int sleep_serve_service(Client *client, const json_t *request, Error *error);
void sleep_forget_client(const Client *client);

/* Starts to fall asleep if that is due. Returns the next deadline. */
usec_t sleep_settle(usec_t current);
void sleep_done(void);
