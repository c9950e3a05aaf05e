#include "text-replace.h"

/* Overlapping occurrences are counted only this far, because each costs as much as the old text is long. */
#define COUNT_MAX 100

static bool is_bare_newline(Bytes text, size_t at) {
    return text.data[at] == '\n' && (at == 0 || text.data[at - 1] != '\r');
}

static bool has_only_crlf(Bytes content) {
    const uint8_t *end = content.data + content.size;
    const uint8_t *newline = memchr(content.data, '\n', content.size);

    if (!newline)
        return false;
    for (; newline; newline = memchr(newline + 1, '\n', (size_t)(end - newline - 1)))
        if (is_bare_newline(content, (size_t)(newline - content.data)))
            return false;
    return true;
}

/* Points `text` at a copy in `storage` whose lines all end in CR LF. */
static int convert_to_crlf(Bytes *text, Buffer *storage) {
    int r = buffer_reserve(storage, 2 * text->size);
    if (r < 0)
        return r;

    for (size_t i = 0; i < text->size; i++) {
        if (is_bare_newline(*text, i))
            (void)buffer_append(storage, "\r", 1);
        (void)buffer_append(storage, text->data + i, 1);
    }
    *text = (Bytes){buffer_data(storage), buffer_size(storage)};
    return 0;
}

static const uint8_t *find_from(Bytes content, const uint8_t *from, Bytes wanted) {
    return memmem(from, (size_t)(content.data + content.size - from), wanted.data, wanted.size);
}

/* "aa" occurs twice in "aaa", so it does not say which part is meant. */
static ssize_t count_overlapping(Bytes content, Bytes wanted) {
    const uint8_t *found = find_from(content, content.data, wanted);
    ssize_t count = 0;

    for (; found && count < COUNT_MAX; found = find_from(content, found + 1, wanted))
        count++;
    return count;
}

static int append_within(Buffer *result, const uint8_t *data, size_t size, size_t size_max) {
    if (size > size_max - buffer_size(result))
        return -EFBIG;
    return buffer_append(result, data, size);
}

static ssize_t replace_each(Bytes content, const Replacement *replacement, Buffer *result) {
    const uint8_t *next = content.data, *found;
    ssize_t count = 0;

    while ((found = find_from(content, next, replacement->old_text))) {
        int r = append_within(result, next, (size_t)(found - next), replacement->size_max);
        if (r < 0)
            return r;
        r = append_within(result, replacement->new_text.data, replacement->new_text.size,
                          replacement->size_max);
        if (r < 0)
            return r;
        next = found + replacement->old_text.size;
        count++;
    }
    int r = append_within(result, next, (size_t)(content.data + content.size - next), replacement->size_max);
    return r < 0 ? r : count;
}

ssize_t text_replace(Bytes content, const Replacement *replacement, Buffer *result) {
    ON_EXIT(buffer_done) Buffer old_storage = {0}, new_storage = {0};
    Replacement adapted = *replacement;

    if (has_only_crlf(content)) {
        int r = convert_to_crlf(&adapted.old_text, &old_storage);
        if (r < 0)
            return r;
        r = convert_to_crlf(&adapted.new_text, &new_storage);
        if (r < 0)
            return r;
    }

    ssize_t count = count_overlapping(content, adapted.old_text);
    if (count == 0 || (count > 1 && !adapted.all))
        return count;
    return replace_each(content, &adapted, result);
}
