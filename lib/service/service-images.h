/* Operations on a tenant's own images. Each takes an image's name or its id. All but the first two need the
 * right `build`. */
#pragma once

#include "description.h"
#include "service-request.h"

int images_get(Request *request, const char *image, json_t **ret, Error *error);
/* Appends the descriptions of the caller's images, newest first. */
int images_append_own(Request *request, json_t *list, Error *error);

int images_tag(Request *request, const char *image, const char *name, json_t **ret, Error *error);
int images_delete(Request *request, const char *image, Error *error);
/* Saves the image's started guest anew. `order` is a WarmRequest. */
int images_warm(Request *request, const char *image, const json_t *order, json_t **ret, Error *error);

int images_check_right(const Request *request, Error *error);
