/* Builds the guest's root file system in WORK_ROOT. */
#pragma once

#include "recipe.h"

/* Installs the recipe's packages. The host's apt settings stay in the tree, because fetching the kernel needs
 * them. */
int rootfs_install(const Recipe *recipe, const char *suite, Error *error);

/* Applies the rest of the recipe: Exclude=, Pip=, Copy= and Run=. Also adds the essentials, and removes the
 * apt settings and other files that came from the host. */
int rootfs_finish(const Recipe *recipe, Error *error);
