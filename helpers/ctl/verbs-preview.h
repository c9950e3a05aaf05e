/* `sbxctl preview`: gives a port of a sandbox a URL, for as long as the command runs. */
#pragma once

#include "verb-table.h"

ONLY_IN_SBX_REQUEST VerbFunction verb_preview;
