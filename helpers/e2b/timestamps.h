/* Times in the form of RFC 3339. */
#pragma once

#include "json.h"

/* Takes a time on CLOCK_REALTIME, and keeps its milliseconds. Returns NULL if memory ran out. */
json_t *timestamp_to_json(usec_t time);
/* A time with no zone is taken for UTC, and one before 1970 gives 0. Returns false for any other text. */
bool timestamp_parse(const char *text, usec_t *ret);
