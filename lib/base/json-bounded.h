/* Parses the JSON text of a caller's request, within limits, and says what is wrong with it. */
#pragma once

#include "json.h"

/* Takes any JSON value, after a byte order mark if there is one. `what` names the text in messages, as in
 * "the body". A message never quotes the text. The reason for a failure is bad_request or too_large. */
int json_parse_bounded(const void *text, size_t size, const char *what, json_t **ret, Error *error);
