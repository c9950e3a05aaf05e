/* The verbs for a sandbox's running processes and kept shells. */
#pragma once

#include "verb-table.h"

VerbFunction verb_kill, verb_ps, verb_shell_list, verb_shell_close;
