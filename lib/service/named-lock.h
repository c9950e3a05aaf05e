/* Locks and counting semaphores that are shared by every process that uses one state folder.
 *
 * They are the kernel's file locks, so a process that dies releases them. A lock is identified by a kind and
 * a name. Each function returns a descriptor, which holds the lock until it is closed, or -EBUSY once the
 * timeout has passed. A timeout is 0 or a whole number of seconds. Waiting uses SIGALRM. */
#pragma once

#include "base.h"

int lock_take(const char *folder, const char *kind, const char *name, usec_t timeout);
/* Keeps lock_take() out, but not others who share it. */
int lock_share(const char *folder, const char *kind, const char *name, usec_t timeout);
/* Takes any one of `count` locks, which lets that many processes in at a time. `count` is at most 1024. */
int lock_take_one_of(const char *folder, const char *kind, const char *name, unsigned count, usec_t timeout);
