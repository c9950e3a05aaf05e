/* Checks the description that a builder's guest gives of its image. The guest may have written anything. */
#pragma once

#include "json.h"

#define BUILD_CONFIG_MAX MIB

/* Gives a new object with only the members that BuiltImage.config has, apart from "build_key". Anything that
 * an honest builder would not write is refused, with the reason bad_build_result. */
int build_result_parse(const void *text, size_t size, json_t **ret, Error *error);
