/* Applies a .dockerignore on the host, so that an ignored file never reaches the builder or its cache. */
#pragma once

#include "text.h"

#define IGNORE_FILE_MAX (256 * KIB)
#define IGNORE_PATTERNS_MAX 4096

/* Gives the patterns in their order, each as a clean relative path. An exception begins with '!'. */
int ignore_parse(const char *text, size_t size, char ***ret, Error *error);

/* Whether a path below the context is left out. A folder is left out only if all that it may hold is. */
bool ignore_skips(char *const *patterns, const char *path, bool is_folder);
