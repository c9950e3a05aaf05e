/* The contexts of E2B's code interpreter. */
#pragma once

#include "call.h"

typedef struct CodeContext {
    char id[NAME_LENGTH_MAX + 1]; /* It is also the context's name in sbx. */
    char language[NAME_LENGTH_MAX + 1];
    bool exists; /* A default context does not, until its first cell. */
    bool is_busy;
} CodeContext;

/* Finds the context that the body of /execute asks for with `context_id` or `language`. */
int code_context_choose(Call *call, const json_t *body, CodeContext *ret, Error *error);
/* Gives the order for a cell, which is tied to the request. `variables` are the cell's own, and may be NULL.
 */
json_t *code_context_order(const Call *call, const CodeContext *context, json_t *code, json_t *variables);

int interpreter_create_context(Call *call, Error *error);
int interpreter_list_contexts(Call *call, Error *error);
int interpreter_restart_context(Call *call, Error *error);
int interpreter_remove_context(Call *call, Error *error);
