/* The work of `sbx-disk space`, which sbxctl df and sbxctl prune run. */
#pragma once

#include "json.h"

/* A ReaderFunction that takes a request as JSON text; sbx-disk(8) has the members of the request and of the
 * answer. Root removes the "templates" and the "runs" that the answer names, as it does in a teardown. */
int space_survey(void *request_text, json_t *answer, Error *error);
