/* Adds the guest's kernel and its modules to a new version of an image.
 *
 * Both kernel_add functions write IMAGE_KERNEL and IMAGE_MODULES in WORK_VERSION, and return the kernel's
 * release, which is what `uname -r` prints. */
#pragma once

#include "base.h"

#define KERNEL_RELEASE_MAX 64

/* Downloads a Debian package and unpacks it, without installing it. Needs the package lists in WORK_ROOT. */
int kernel_add_from_archive(const char *package, char **ret_release, Error *error);

/* `path` is a .deb file, a folder with boot/vmlinuz-* and lib/modules, or a kernel that needs no modules. */
int kernel_add_from_path(const char *path, char **ret_release, Error *error);

/* Finds the release in an unpacked kernel. The result is safe to use as one component of a path. */
int kernel_find_release(const void *kernel, size_t size, char **ret, Error *error);
