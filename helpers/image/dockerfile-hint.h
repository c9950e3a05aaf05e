/* Recognizes a Dockerfile that was given where something else was expected, so that a message can say so. */
#pragma once

#include "base.h"

/* Whether the first instruction of the file is one that a Dockerfile can start with. */
bool looks_like_dockerfile(const char *path);
