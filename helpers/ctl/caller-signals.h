/* How sbxctl reacts to signals.
 *
 * The first SIGINT or SIGTERM cancels the current operation, which can still clean up. A second one ends
 * sbxctl at once. SIGHUP means that the caller's terminal is gone: sbxctl ends at once without cancelling. */
#pragma once

#include "base.h"

int signals_catch(void);
/* For a verb that has to clean up when its terminal is gone: SIGHUP then counts as SIGTERM does. */
int signals_interrupt_on_hangup(void);

/* Whether SIGINT or SIGTERM has arrived. */
bool signals_interrupted(void);
/* For a verb that an interrupt ends in the ordinary way, and that then still has a request to make. */
void signals_forget_interrupt(void);

/* Returns a descriptor that becomes readable on SIGWINCH, or -1. */
int signals_resize_fd(void);
