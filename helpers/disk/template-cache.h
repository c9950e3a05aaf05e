/* Empties the page cache of a template's draft. This runs in a child, as the user sbx-reader. */
#pragma once

#include "json.h"

/* A ReaderFunction that takes the draft's path. After it, whatever is in the page cache is what the rehearsal
 * has read. */
int template_drop_from_page_cache(void *path, json_t *answer, Error *error);
