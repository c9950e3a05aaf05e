/* Operations on the contexts of the caller's sandboxes. execution_start_eval() starts one. */
#pragma once

#include "service-executions.h"

typedef struct ContextId {
    const char *sandbox, *name;
} ContextId;

/* Lists them, oldest first. */
int context_list(Request *request, const char *sandbox, const Page *page, json_t **ret, Error *error);
int context_restart(Request *request, ContextId id, json_t **ret, Error *error);
/* Returns 1, or 0 if there was no such context. That is no error, so that a retry succeeds. */
int context_remove(Request *request, ContextId id, Error *error);
