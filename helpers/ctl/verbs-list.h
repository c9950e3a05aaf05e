/* `sbxctl list`. */
#pragma once

#include "verb-table.h"

VerbFunction verb_list;
