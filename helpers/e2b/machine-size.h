/* The size of a sandbox's or a template's machine. */
#pragma once

#include "json.h"

/* Puts cpuCount and memoryMB into the order, if the body has them. */
int machine_size_read(const json_t *body, json_t *order, Error *error);
