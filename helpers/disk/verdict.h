/* The last entry in a run's record: what the run used, and how it ended if its supervisor could not say. */
#pragma once

#include "base.h"

/* `run` is negative if the record could not be opened. The journal is told in any case. */
void verdict_write(const char *name, int run, bool paused);
