/* The admin's view of the API's sandboxes: their tenants, keys and ids. */
#pragma once

#include "verb-options.h"

/* Calls client_add_tenants(). A failure is only a warning, because the rest is worth showing. */
void show_add_tenants(json_t *things);
/* The lines of a status page, if the sandbox is the API's. */
void print_tenancy(const json_t *sandbox);

/* For root, replaces each of the API's ids among the operands with the name of its sandbox. */
int resolve_api_ids(const Verb *verb, Options *options, Error *error);
