/* The verbs that save a running sandbox in order to continue it: pause, resume, rollback and fork. */
#pragma once

#include "verb-table.h"

VerbFunction verb_pause, verb_resume, verb_rollback, verb_fork;
