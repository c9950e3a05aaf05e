/* `sbxctl df`. */
#pragma once

#include "verb-table.h"

ONLY_IN_SBX_REQUEST VerbFunction verb_df;
