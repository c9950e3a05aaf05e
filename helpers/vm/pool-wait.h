/* What a supervisor does as a member of the pool, until the sandbox has an owner. */
#pragma once

#include "base.h"

/* `gate` is the socket that opens the job's network, or -1. This follows the reading of the saved state. */
int pool_wait_begin(int gate, Error *error);
/* Finds out whether the sandbox has been handed over. Nothing tells a member, except that someone connects.
 */
void pool_wait_check(void);
/* Ends a member that nobody has needed. Returns the next deadline. */
usec_t pool_wait_settle(usec_t current);
void pool_wait_done(void);
