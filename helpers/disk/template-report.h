/* Words the journal's record of a new template. This runs in a child, as the user sbx-reader. */
#pragma once

#include "json.h"

/* A ReaderFunction that takes the name of the template's job, and answers with "message". */
int template_describe(void *job, json_t *answer, Error *error);
