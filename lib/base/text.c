/* Strings, UTF-8, escaping and string lists. */
#include "text.h"

#include <ctype.h>
#include <stdarg.h>
#include <sys/random.h>

#define ESCAPE_LENGTH (sizeof "\\xNN" - 1)

char *text_format(const char *format, ...) {
    char *text;
    va_list args;
    va_start(args, format);
    int r = vasprintf(&text, format, args);
    va_end(args);
    return r < 0 ? NULL : text;
}

const char *text_after(const char *text, const char *prefix) {
    size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

const char *text_suffix(const char *text, const char *suffix) {
    size_t length = strlen(text), suffix_length = strlen(suffix);
    if (length < suffix_length)
        return NULL;
    const char *tail = text + length - suffix_length;
    return str_equal(tail, suffix) ? tail : NULL;
}

bool text_to_number(const char *text, uint64_t *ret) {
    size_t digits = strspn(text, "0123456789");

    /* Any number of up to 19 digits fits in 64 bits. */
    if (digits == 0 || digits > 19 || text[digits] != '\0')
        return false;
    *ret = strtoull(text, NULL, 10);
    return true;
}

char *text_trim(char *text) {
    while (isspace((unsigned char)*text))
        text++;
    for (size_t end = strlen(text); end > 0 && isspace((unsigned char)text[end - 1]); end--)
        text[end - 1] = '\0';
    return text;
}

/* Returns the length of the sequence that starts with this byte, or 0 if no sequence can start with it. */
static size_t utf8_length(uint8_t first) {
    if (first < 0x80)
        return 1;
    if (first < 0xc0 || first >= 0xf8)
        return 0;
    if (first < 0xe0)
        return 2;
    return first < 0xf0 ? 3 : 4;
}

size_t utf8_character(const void *bytes, size_t size, uint32_t *ret_code) {
    static const uint32_t smallest_of_length[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    const uint8_t *p = bytes;

    if (size == 0)
        return 0;
    size_t length = utf8_length(p[0]);
    if (length == 0 || length > size)
        return 0;
    uint32_t code = length == 1 ? p[0] : p[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((p[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (p[i] & 0x3fU);
    }
    bool overlong = code < smallest_of_length[length];
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    if (overlong || surrogate || code > 0x10ffff)
        return 0;
    *ret_code = code;
    return length;
}

bool utf8_valid(const void *bytes, size_t size) {
    uint32_t code;
    for (size_t at = 0, length; at < size; at += length) {
        length = utf8_character((const char *)bytes + at, size - at, &code);
        if (length == 0)
            return false;
    }
    return true;
}

/* Matches the C0 and C1 controls other than tab, and the Unicode marks that break a line or change the
 * direction of the text after them. */
static bool is_control(uint32_t code) {
    return (code < 0x20 && code != '\t') || (code >= 0x7f && code < 0xa0) ||
           (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

size_t text_escape(char *out, size_t out_size, const void *bytes, size_t size) {
    const uint8_t *p = bytes;
    size_t at = 0, used = 0;

    assert(out_size > 0);
    while (at < size) {
        uint32_t code;
        size_t length = utf8_character(p + at, size - at, &code);
        bool plain = length > 0 && !is_control(code);
        if (used + (plain ? length : ESCAPE_LENGTH) >= out_size)
            break;
        if (plain) {
            memcpy(out + used, p + at, length);
            used += length;
            at += length;
        } else {
            snprintf(out + used, ESCAPE_LENGTH + 1, "\\x%02x", p[at]);
            used += ESCAPE_LENGTH;
            at++;
        }
    }
    out[used] = '\0';
    return at;
}

bool name_valid(const char *name) {
    size_t length = strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-");
    return length > 0 && length <= NAME_LENGTH_MAX && name[length] == '\0';
}

bool image_name_valid(const char *name) {
    const char *colon = strchr(name, ':');
    char before[NAME_LENGTH_MAX + 1];

    if (!colon || strlen(name) > NAME_LENGTH_MAX)
        return name_valid(name);
    snprintf(before, sizeof before, "%.*s", (int)(colon - name), name);
    return name_valid(before) && name_valid(colon + 1);
}

int text_random(char *out, size_t size) {
    /* It has 32 characters, so that each is equally likely. It omits l, o, 0 and 1, which look alike. */
    static const char alphabet[] = "abcdefghijkmnpqrstuvwxyz23456789";

    if (getrandom(out, size, 0) != (ssize_t)size)
        return -EIO;
    for (size_t i = 0; i < size; i++)
        out[i] = alphabet[(unsigned char)out[i] % (sizeof alphabet - 1)];
    out[size - 1] = '\0';
    return 0;
}

size_t strv_count(char *const *list) {
    size_t count = 0;
    while (list && list[count])
        count++;
    return count;
}

bool strv_contains(char *const *list, const char *text) {
    STRV_EACH (item, list)
        if (str_equal(*item, text))
            return true;
    return false;
}

int strv_take(char ***list, char *text) {
    if (!text)
        return -ENOMEM;
    size_t count = strv_count(*list);
    char **grown = reallocarray(*list, count + 2, sizeof *grown);
    if (!grown) {
        free(text);
        return -ENOMEM;
    }
    grown[count] = text;
    grown[count + 1] = NULL;
    *list = grown;
    return 0;
}

int strv_add(char ***list, const char *text) {
    return strv_take(list, strdup(text));
}

static int compare_strings(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void strv_sort(char **list) {
    if (list)
        qsort(list, strv_count(list), sizeof *list, compare_strings);
}

void strv_clear(char ***list) {
    STRV_EACH (item, *list)
        free(*item);
    free(TAKE(*list));
}
