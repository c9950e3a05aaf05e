/* What sbx-launch can ask, and the members of each answer.
 *
 *   limits  max_forks, max_snapshots_per_user and keep_free, from sbx.conf
 *   import  the limits, if the request's machine and sizes are ones that this host would start
 *   start   an error if the request's settings are malformed; otherwise see answer_pool_fit()
 *
 * pool-questions.h has the questions "member" and "pool". */
#pragma once

#include "json.h"

/* `request` is the request that sbx-launch got from its caller. Only the question "open_volume" sets
 * *ret_file. */
int answer_question(const char *question, const json_t *request, json_t *answer, int *ret_file, Error *error);
