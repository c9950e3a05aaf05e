/* Decides which commands get the NODE_OPTIONS that loads node/reseed.cjs. Node.js has no file that it reads
 * at every start, so only that variable lets a clone reseed it. */
#pragma once

#include "agent-paths.h"
#include "base.h"

#define NODE_PRELOAD_OPTION "--require=" NODE_DIR "/reseed.cjs"

bool node_is_installed(void);
/* Takes the preload out of this process's environment if the command turns on Node's permission model. That
 * model refuses to read the file, and Node.js would not start. A word may be a whole shell script. */
void node_preload_adapt_to(char *const *argv);
