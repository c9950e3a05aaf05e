/* The architecture that an image or a saved guest is for. */
#pragma once

#include "json.h"

/* Fails unless the description's member "architecture" is this host's. */
int architecture_check(const json_t *description, Error *error);
