/* sbx-launch's questions about built images. */
#pragma once

#include "settings.h"

/* Checks the sizes of a new image's parts. */
int check_image_sizes(const json_t *sizes, Error *error);
/* Checks a request to give or take a name, and answers with the `entry` of that name. */
int answer_image_name(const json_t *request, json_t *answer, Error *error);
