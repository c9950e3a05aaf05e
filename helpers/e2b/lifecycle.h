/* Ending, pausing and resuming sandboxes, and their timeouts. */
#pragma once

#include "call.h"

#define TIMEOUT_DEFAULT_SECONDS 300
/* The routes without /v2 have this default. */
#define TIMEOUT_OLD_DEFAULT_SECONDS 15
#define TIMEOUT_MAX_SECONDS 1000000000

/* Loads call->sandbox from the id in the route's path. */
int lifecycle_load(Call *call, Error *error);
/* Makes a sandbox that runs end or pause after this many seconds from now. */
int lifecycle_set_timeout(Request *request, const char *id, uint64_t seconds, Error *error);
/* Resumes a sandbox that was made with autoResume, if it is paused. */
int lifecycle_resume_for_traffic(Request *request, const SandboxRecord *sandbox, Error *error);

int handle_connect(Call *call, Error *error);
int handle_health(Call *call, Error *error);
int handle_kill(Call *call, Error *error);
int handle_pause(Call *call, Error *error);
int handle_refresh(Call *call, Error *error);
int handle_set_timeout(Call *call, Error *error);
int handle_update_network(Call *call, Error *error);
