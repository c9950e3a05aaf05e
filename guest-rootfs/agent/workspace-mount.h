/* Mounts the workspace disk, in two steps. */
#pragma once

#include "link.h"

/* Mounts the empty workspace read-only at boot. A first mount is slow, so it is done before a template is
 * saved.
 */
int workspace_prepare(void);
/* Carries out CLAIM: checks that the sandbox's user exists, and gives that user a writable workspace. */
int workspace_open(const Frame *claim, Error *error);
/* Takes an early claim back, so that the host can replace the disk's content. */
int workspace_close(Error *error);
