/* `sbxctl prune`. */
#pragma once

#include "verb-table.h"

VerbFunction verb_prune;
