/* `sbxctl mcp`. */
#pragma once

#include "verb-table.h"

VerbFunction verb_mcp;
