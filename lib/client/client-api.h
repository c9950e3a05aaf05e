/* Asks the API a question on its local socket, where the caller's uid is the credential. It waits only
 * briefly, so that an API that hangs does not hang its caller. */
#pragma once

#include "json.h"

/* Posts `body`, or with NULL makes a GET request. Gives the reply's member `member`. */
int client_ask_api(const char *path, const json_t *body, const char *member, json_t **ret, Error *error);
