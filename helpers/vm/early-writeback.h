/* Has the host write out what a guest adds to its disks, while the guest's commands run.
 *
 * A file system can share a file's blocks only once they are on its disk. A save would otherwise begin by
 * waiting for all that the guest has written in the last half minute. Nothing is written early where it
 * would not help: on a file system with no reflinks, or for a sandbox that ends with its one command. */
#pragma once

#include "base.h"

/* Starts a writeback as blocking work, if one is due and `may_begin`. Returns the next deadline. */
usec_t early_writeback_settle(usec_t current, bool may_begin);
void early_writeback_done(void);
