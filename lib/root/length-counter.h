/* A counter that is kept as the length of a sparse file. It needs no disk space and no parsing, and a crash
 * cannot leave it half written. */
#pragma once

#include "base.h"

/* Adds `count`, and returns the value from before. Gives -EMLINK and adds nothing if that would pass `most`.
 * With `durable`, waits until the new value is on the disk. */
int64_t counter_take(int dir, const char *name, uint64_t count, uint64_t most, bool durable);
/* Sets a counter that exists back to 0. With `durable`, waits until that is on the disk. */
int counter_reset(int dir, const char *path, bool durable);
