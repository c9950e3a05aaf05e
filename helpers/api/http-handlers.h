/* The handler for each operation of sdk/openapi.yaml. */
#pragma once

#include "description.h"
#include "http-call.h"

typedef struct Handler {
    const char *operation_id;
    int (*run)(Call *call, Error *error);
    bool takes_task_files; /* Its JSON body may hold as much as TaskMaxFiles= allows. */
    /* It parses call->body.text itself, and a request that a web page has made is refused. */
    bool speaks_mcp;
    /* If this is set, it runs before the body arrives, and the body is then streamed to call->body.upload. */
    int (*begin_upload)(Call *call, Error *error);
} Handler;

/* Whether every operation has a handler, and every handler an operation. If so, handler_find() cannot
 * fail. */
bool handlers_match_contract(void);
const Handler *handler_find(const Operation *operation);

/* The part of a list that the call's parameters ask for. */
Page page_of(const Call *call);
