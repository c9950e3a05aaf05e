/* The verbs for the contexts of `eval`. */
#pragma once

#include "verb-table.h"

VerbFunction verb_context_list, verb_context_restart, verb_context_remove;
