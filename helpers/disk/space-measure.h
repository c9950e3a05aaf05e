/* Measures what takes the space in the state folder. This runs in a child, as the user sbx-reader. */
#pragma once

#include "json.h"

/* The bytes that the file system gets back if this file or tree is removed. Files with another link are left
 * out. */
uint64_t space_exclusive(const char *path);

/* Adds "kinds", the bytes of each part of the state folder. A file with several links counts once. Also adds
 * "holdings", an array of "owner", "disks_bytes" and "records_bytes". The API has one entry for each job,
 * with its "name", so that its tenants can be told apart. */
int space_measure(json_t *answer, Error *error);
