/* Making the disk of a volume. */
#pragma once

#include "base.h"

/* With a `folder`, the volume gets a copy of its contents. A disk whose size is 0 is first given the default
 * size, or more if the folder needs it. */
int bake_volume(int disk, const char *folder, Error *error);
