/* A task names its image by id. If a build or a tag takes the last name from an image that an unfinished task
 * needs, the image gets a name of sbx's choice in its place. A later replacement removes that name again. */
#pragma once

#include "built-image.h"

#define HELD_IMAGE_PREFIX "for-tasks:"

ImageName held_image_name(const char *id);

/* `needed` is an array of the ids that the owner's tasks need. It is NULL if that could not be found out, and
 * every image then counts as needed. */
bool held_image_is_needed(const json_t *needed, const char *id);
/* Whether `name` is the one that holds the image `id`, and no task needs that image any more. */
bool held_image_can_go(const json_t *needed, const char *name, const char *id);
