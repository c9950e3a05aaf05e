/* Words the journal's record of what a run has used. This runs in a child, as the user sbx-reader. */
#pragma once

#include "json.h"

/* A ReaderFunction that takes the run's verdict, and answers with "message". */
int release_describe(void *verdict, json_t *answer, Error *error);
