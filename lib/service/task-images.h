/* The built images that a tenant's tasks need; see held-image.h. */
#pragma once

#include "service-request.h"

/* Gives an array with the id of each built image that a queued or running task of the caller's starts from.
 */
int task_images_list(Request *request, json_t **ret, Error *error);
