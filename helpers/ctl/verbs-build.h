/* The verbs that build an image from a Dockerfile, and remove the caches of such builds. */
#pragma once

#include "verb-options.h"

VerbFunction verb_image_build;
VerbFunction verb_image_remove_cache;

/* Whether the words after "sbxctl image" are for one of these two. Otherwise they are for sbx-image. */
bool words_are_about_dockerfiles(char *const *words);
