/* Finds out what a run has used, and why it may have ended. This runs in a child, as the user sbx-reader. */
#pragma once

#include "json.h"

typedef struct Release {
    const char *job;
    const char *service_result; /* systemd's $SERVICE_RESULT */
    bool was_supervised;        /* The start got as far as the supervisor. */
} Release;

/* A ReaderFunction that takes a Release. It answers with the members of usage_figures that the host can
 * measure, and with "message", which words them. "reason" and "explanation" describe the ending, in case the
 * supervisor has left no outcome. */
int release_describe(void *userdata, json_t *answer, Error *error);
