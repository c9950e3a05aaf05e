/* Decides whether the relay of a published port may wake a sandbox. */
#pragma once

#include "json.h"

/* Adds "owner" to the answer, unless it refuses. */
int answer_port(const json_t *request, json_t *answer, Error *error);
/* A relay is in the group sbx only to ask that. Strangers reach it, so it must get nothing of its own. */
int check_caller_is_no_relay(const json_t *request, Error *error);
