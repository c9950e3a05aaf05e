/* Removes the sleepers whose SleepTTL= has run out. */
#pragma once

#include "base.h"

/* Gives the time on CLOCK_REALTIME at which the next one is due, or FOREVER. */
int remove_expired(usec_t *ret_next, Error *error);
