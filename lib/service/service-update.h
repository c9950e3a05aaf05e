/* Updating a tenant's sandbox. */
#pragma once

#include "service-request.h"

/* `order` is an UpdateRequest. The result is the sandbox, as sandbox_get() gives it. */
int sandbox_update(Request *request, const char *id, const json_t *order, json_t **ret, Error *error);
