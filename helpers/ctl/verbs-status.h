/* `sbxctl status`. */
#pragma once

#include "verb-table.h"

VerbFunction verb_status;
