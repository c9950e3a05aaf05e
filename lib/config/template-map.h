/* The value of E2BTemplates=: words of the form TEMPLATE=IMAGE. */
#pragma once

#include "text.h"

int template_map_check(const char *map, Error *error);
/* Gives the image of the last word that names the template, in any case of letters. `map` may be NULL. */
bool template_map_find(const char *map, const char *template, char ret_image[static NAME_LENGTH_MAX + 1]);
