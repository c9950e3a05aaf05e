#include "text-page.h"

#include "long-output.h"

void text_page_done(TextPage *page) {
    buffer_done(&page->text);
}

static void keep_first(Buffer *text, size_t size) {
    text->end = text->start + size;
}

/* The line that has not fitted is left for the next page, unless it would not fit there either. */
static void close_page(TextPage *page) {
    page->is_full = true;
    if (page->whole_size > 0) {
        keep_first(&page->text, page->whole_size);
        return;
    }
    keep_first(&page->text, whole_characters(buffer_data(&page->text), TEXT_PAGE_SIZE_MAX));
    page->is_cut = true;
    page->lines_passed++;
}

static int add_part_of_line(TextPage *page, const uint8_t *part, size_t size) {
    uint64_t line = page->lines_passed + 1;
    bool ends_line = part[size - 1] == '\n';

    if (line < page->first) {
        page->lines_passed += ends_line;
        return 0;
    }
    if (line - page->first >= page->limit) {
        page->is_full = true;
        return 0;
    }

    int r = buffer_append(&page->text, part, size);
    if (r < 0)
        return r;
    if (buffer_size(&page->text) > TEXT_PAGE_SIZE_MAX)
        close_page(page);
    else if (ends_line) {
        page->whole_size = buffer_size(&page->text);
        page->lines_passed++;
    }
    return 0;
}

int text_page_add(TextPage *page, const void *data, size_t size) {
    const uint8_t *rest = data;

    while (size > 0 && !page->is_full) {
        const uint8_t *newline = memchr(rest, '\n', size);
        size_t length = newline ? (size_t)(newline + 1 - rest) : size;

        int r = add_part_of_line(page, rest, length);
        if (r < 0)
            return r;
        rest += length;
        size -= length;
    }
    return 0;
}
