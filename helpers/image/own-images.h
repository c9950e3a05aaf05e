/* The verbs of `sbxctl image` for the images that the caller has built from Dockerfiles. */
#pragma once

#include "image-options.h"
#include "json.h"

/* Appends a row for each name, and for each image that has none. */
int list_own_images(const ImageOptions *options, json_t *rows, Error *error);
/* Returns 1, or 0 if the caller has no such image, so that the host's is meant. */
int remove_own_image(const ImageOptions *options, Error *error);
/* Both give the image's row. */
int tag_own_image(const ImageOptions *options, json_t **ret, Error *error);
int warm_own_image(const ImageOptions *options, json_t **ret, Error *error);
