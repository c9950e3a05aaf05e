/* Describing what one of the caller's sandboxes uses. */
#pragma once

#include "description.h"
#include "service-request.h"

/* Works for a sandbox in any state. It does not count as activity, and does not wake a sandbox. */
int sandbox_get_usage(Request *request, const char *id, json_t **ret, Error *error);
