/* `sbxctl usage`. */
#pragma once

#include "verb-table.h"

VerbFunction verb_usage;

/* The lines of a status page, for what client_usage_to_json() gave. NULL prints nothing. */
void print_usage(const json_t *usage);
