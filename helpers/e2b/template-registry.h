/* The image that a template is built from, if that is in a registry. */
#pragma once

#include "json.h"

/* Checks the name of an image, and gives it with its registry. So it never means an image of this host's. */
int registry_qualify_image(const char *image, char **ret, Error *error);
/* Turns fromImageRegistry into the text of a containers-auth.json(5) for that image's registry alone. */
int registry_make_logins(const char *qualified_image, const json_t *credentials, char **ret, Error *error);
