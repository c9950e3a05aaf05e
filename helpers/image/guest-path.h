/* Paths inside an image, and which of them a guest mounts its own file systems over. */
#pragma once

#include "base.h"

/* Makes the path absolute and resolves "." and "..". Like container run times, it looks only at the text and
 * follows no links. `out` must have room for one more character than `path`. */
void guest_path_clean(const char *path, char *out);

/* These take a clean path. */
bool guest_path_is_mount_point(const char *path);
bool guest_path_is_below_mount(const char *path);
