/* The requests that put a question to the guest, such as what a folder holds. */
#pragma once

#include "control-server.h"

/* The handlers of `query` and `observe`. They differ only in that an observation is not activity. */
int query_handle_request(Client *client, const json_t *request, Error *error);
int query_handle_observation(Client *client, const json_t *request, Error *error);
