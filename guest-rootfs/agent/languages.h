/* Starts the runner of a context in any language but Python. sbx.language(7) describes them. */
#pragma once

#include "runner.h"

/* `python` is the sandbox's Python, or NULL. Returns the runner's pid. */
int language_start(const RunnerStart *start, const char *python, int *ret_pidfd, Error *error);
