/* Runs commands of the agent's own in a guest that waits in the pool, so that its first real command is as
 * fast as a later one. */
#pragma once

#include "link.h"

/* The agent's program exits at once if this is its argument. */
#define WARM_UP_ARGUMENT "do-nothing"

/* `claim` is an early CLAIM that has been carried out. A failure only makes the first command slower. */
void command_warm_up(const Frame *claim);
