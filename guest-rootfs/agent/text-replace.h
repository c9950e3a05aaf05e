/* Replaces an exact text in a file's content. */
#pragma once

#include "buffer.h"

typedef struct Bytes {
    const uint8_t *data;
    size_t size;
} Bytes;

typedef struct Replacement {
    Bytes old_text; /* It is not empty. */
    Bytes new_text;
    bool all;        /* Replace every occurrence, and do not insist on exactly one. */
    size_t size_max; /* A larger result gives -EFBIG. */
} Replacement;

/* Returns how often the old text occurs. `result` is filled only if that is 1, or more with `all`.
 *
 * If every line of the content ends in CR LF, then a bare LF in either text stands for CR LF. */
ssize_t text_replace(Bytes content, const Replacement *replacement, Buffer *result);
