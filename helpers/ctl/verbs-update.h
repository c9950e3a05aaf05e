/* `sbxctl update`. */
#pragma once

#include "verb-options.h"

VerbFunction verb_update;
