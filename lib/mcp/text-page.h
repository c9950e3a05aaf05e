/* Picks some lines out of a file that arrives in pieces. */
#pragma once

#include "buffer.h"

#define TEXT_PAGE_SIZE_MAX (32 * KIB)

/* The caller sets `first` and `limit`, and leaves the rest zero. */
typedef struct TextPage {
    uint64_t first; /* The first line that is wanted. Lines are numbered from 1. */
    uint64_t limit; /* How many lines are wanted. */

    Buffer text;
    uint64_t lines_passed; /* How many lines have been skipped or taken. */
    size_t whole_size;     /* This much of `text` is whole lines. */
    bool is_full;          /* The page is complete, and more of the file follows. */
    bool is_cut;           /* Its only line is too long for a page. */
} TextPage;

void text_page_done(TextPage *page);
/* Once the page is full, further bytes are ignored. */
int text_page_add(TextPage *page, const void *data, size_t size);
