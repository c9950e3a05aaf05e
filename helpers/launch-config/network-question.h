/* The question about a change to a running sandbox's network. */
#pragma once

#include "settings.h"

/* Checks the change against the rights of the sandbox's owner, and answers with the job's new JOB_MACHINE.
 * `host` starts empty. */
int answer_network(Settings *host, const json_t *request, json_t *answer, Error *error);
