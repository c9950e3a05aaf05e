/* The handlers of the operations on a tenant's images. http-handlers.c has their rows. */
#pragma once

#include "http-call.h"

int handle_build_image(Call *call, Error *error);
int handle_get_image(Call *call, Error *error);
int handle_tag_image(Call *call, Error *error);
int handle_warm_image(Call *call, Error *error);
int handle_delete_image(Call *call, Error *error);
