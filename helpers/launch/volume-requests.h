/* The requests that store and remove a volume. */
#pragma once

#include "caller-request.h"

/* Copies the disk that the caller has passed, as bytes. */
int request_create_volume(Request *request, Error *error);
int request_remove_volume(Request *request, Error *error);
