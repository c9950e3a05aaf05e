/* The names of a tenant's images. On the host an image belongs to the user sbx-api and has only its id, so a
 * name means nothing outside its tenant. */
#pragma once

#include "built-image.h"
#include "service-request.h"

/* Returns 1 with the id of the caller's image that has this name or id, or 0. */
int tenant_image_find(Request *request, const char *name, ImageName *ret_id, Error *error);
/* The same, but it fails with no_image if there is none. */
int tenant_image_require(Request *request, const char *name, ImageName *ret_id, Error *error);
/* Gives an array of the image's names, sorted. */
int tenant_image_names(Request *request, const char *id, json_t **ret, Error *error);

/* An image that had that name loses it, and goes if it has no other and no task needs it. */
int tenant_image_tag(Request *request, const char *image, const char *name, Error *error);
/* A name is taken away, and the image goes with its last name. An id removes the image and all its names.
 * The name of failed builds alone removes their cache. */
int tenant_image_remove(Request *request, const char *name, Error *error);

/* A front may set this member of an order to true. Then no image of the tenant's hides the host's. */
#define ORDER_HOST_IMAGE "host_image"

/* If an order names an image of the caller's, this puts the host's name for it in the order, and its sizes in
 * *ret_sizes, as settings that are not asked for. It refuses an image of anybody else's. */
int tenant_image_resolve_order(Request *request, json_t *order, Settings *ret_sizes, Error *error);
