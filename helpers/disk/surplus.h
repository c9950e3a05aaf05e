/* Finding the templates and run records that the host keeps beyond its limits. This runs as sbx-reader, and
 * the teardown removes what they name. */
#pragma once

#include "json.h"

/* A job that starts from a template has copied or linked what it needs within this time. */
#define TEMPLATE_IN_USE MINUTE

/* Takes the invocation of the run that has ended. Its answer has "templates", the keys to remove. Unless
 * there is no such run, it also has "run_cost", "runs_step" and "runs_room", all in bytes. */
int surplus_survey(const char *invocation, json_t *answer, Error *error);
/* A ReaderFunction that takes a pointer to the "runs_room" above. Its answer has "runs", the invocations to
 * remove. */
int surplus_find_runs(void *room, json_t *answer, Error *error);
