/* Finds the published ports of sleepers on which nothing listens, as after a reboot. */
#pragma once

#include "settings.h"

/* Answers with the "name" and the "listeners" of the first such sleeper whose name sorts after the request's
 * "after". The answer is empty if there is none. `host` starts empty. */
int answer_listen(Settings *host, const json_t *request, json_t *answer, Error *error);
