/* What `sbxctl status` says about a sandbox's time limits, and about a sandbox that is paused. */
#pragma once

#include "client.h"

/* Adds the member "sleep" to the description of a sandbox that has paused itself. */
void add_sleep_terms(const Connection *connection, json_t *sandbox);

/* For a running sandbox. */
void print_time_limits(const json_t *sandbox);
void print_paused_state(const json_t *sandbox);
