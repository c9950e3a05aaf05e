/* Finds out what a run has used, and words its ending. This runs in a child, as the user sbx-reader. */
#pragma once

#include "json.h"

typedef struct Release {
    const char *job, *invocation;
    const char *service_result; /* systemd's $SERVICE_RESULT */
    const char *reason;         /* why the run has ended, in case the supervisor has left no outcome */
} Release;

/* A ReaderFunction that takes a Release. It answers with the members of usage_figures that the host can
 * measure, and with "message", which words them. "explanation" words the reason. To save a process, the
 * answer also has that of surplus_survey(). */
int release_describe(void *userdata, json_t *answer, Error *error);
