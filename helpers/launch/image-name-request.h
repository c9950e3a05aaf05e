/* Gives a name to one of the caller's built images, or takes a name away. */
#pragma once

#include "caller-request.h"

int request_name_image(Request *request, Error *error);
