/* Decides whether the relay of a published port may wake a sandbox. */
#pragma once

#include "json.h"

/* Adds "owner" to the answer, unless it refuses. */
int answer_port(const json_t *request, json_t *answer, Error *error);
