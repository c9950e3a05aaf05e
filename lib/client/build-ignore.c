/* A pattern is matched one element at a time, against all places in the path at once. So no pattern takes
 * longer than its length times the path's. */
#include "build-ignore.h"

#include <fnmatch.h>

typedef struct Matcher {
    const char *path;
    size_t length;
    bool reached[PATH_MAX + 1]; /* Whether the pattern so far matches that many bytes of the path. */
} Matcher;

/* Resolves "." and "..", and drops repeated slashes and those at either end. It works in place. */
static void clean_pattern(char *pattern) {
    char *end = pattern, *rest = pattern;

    assert(pattern);
    for (const char *part; (part = strsep(&rest, "/"));) {
        size_t length = strlen(part);

        if (str_equal(part, "..") && end > pattern) {
            char *slash = memrchr(pattern, '/', (size_t)(end - pattern));
            end = slash ? slash : pattern;
        } else if (length > 0 && !str_equal(part, ".")) {
            if (end > pattern)
                *end++ = '/';
            memmove(end, part, length);
            end += length;
        }
    }
    *end = '\0';
}

static int add_pattern(char ***patterns, char *line, Error *error) {
    char *pattern = text_trim(line);
    bool is_exception = pattern[0] == '!';

    if (is_exception)
        pattern = text_trim(pattern + 1);
    clean_pattern(pattern);
    if (pattern[0] == '\0')
        return 0;
    if (strv_count(*patterns) >= IGNORE_PATTERNS_MAX)
        return error_set(error, E2BIG, "it has more than the limit of %d patterns", IGNORE_PATTERNS_MAX);

    /* Cleaning may have moved one of these to the front, where it would mean something else. */
    const char *prefix = strchr("!#", pattern[0]) ? "\\" : "";
    if (strv_take(patterns, text_format("%s%s", is_exception ? "!" : prefix, pattern)) < 0)
        return error_oom(error);
    return 0;
}

int ignore_parse(const char *text, size_t size, char ***ret, Error *error) {
    auto_strv char **patterns = NULL;

    /* In UTF-16 no pattern would match, and the files that it names would end up in the image. */
    if (memchr(text, '\0', size))
        return error_set(error, EINVAL, "it has NUL bytes; save it as UTF-8");
    auto_free char *copy = strndup(text, size);
    if (!copy)
        return error_oom(error);

    char *rest = text_after(copy, BYTE_ORDER_MARK) ? copy + strlen(BYTE_ORDER_MARK) : copy;
    for (char *line; (line = strsep(&rest, "\r\n"));) {
        if (line[0] == '#')
            continue;
        int r = add_pattern(&patterns, line, error);
        if (r < 0)
            return r;
    }
    *ret = TAKE(patterns);
    return 0;
}

typedef enum Star {
    STAR_IN_NAME,
    STAR_FOLDERS, /* Any number of whole folders. */
    STAR_ANYTHING,
} Star;

static void match_star(Matcher *matcher, Star star) {
    bool is_open = false;

    for (size_t i = 0; i < matcher->length; i++) {
        bool is_slash = matcher->path[i] == '/';

        is_open |= matcher->reached[i];
        if (star == STAR_IN_NAME && is_slash)
            is_open = false;
        if (is_open && (star != STAR_FOLDERS || is_slash))
            matcher->reached[i + 1] = true;
    }
}

/* `element` is a byte, "?" or a class in brackets. The last two stand for one character, other than '/'.
 * Returns whether any place is still reached. */
static bool match_one(Matcher *matcher, const char *element, bool is_literal) {
    bool any = false;

    matcher->reached[matcher->length] = false;
    for (size_t i = matcher->length; i-- > 0;) {
        const char *at = matcher->path + i;
        uint32_t code;

        if (!matcher->reached[i])
            continue;
        matcher->reached[i] = false;
        bool fits = is_literal ? *at == element[0] : fnmatch(element, (char[]){*at, '\0'}, FNM_PATHNAME) == 0;
        if (!fits)
            continue;
        size_t size = is_literal ? 1 : MAX(utf8_character(at, matcher->length - i, &code), 1);
        matcher->reached[i + size] = true;
        any = true;
    }
    return any;
}

/* Matches the element at `at`. Returns the rest of the pattern, or NULL if nothing can match any more. */
static const char *match_element(Matcher *matcher, const char *at, bool is_first) {
    char element[NAME_MAX + 1];

    if (text_after(at, "**")) {
        const char *rest = at[2] == '/' ? at + 3 : at + 2;
        bool takes_anything = rest[0] == '\0' || (is_first && at[2] != '/');
        match_star(matcher, takes_anything ? STAR_ANYTHING : STAR_FOLDERS);
        return rest;
    }
    if (at[0] == '*') {
        match_star(matcher, STAR_IN_NAME);
        return at + 1;
    }

    const char *last = at[0] == '[' ? strchr(at, ']') : NULL;
    bool is_literal = !last && at[0] != '?';
    if (at[0] == '\\' && at[1])
        at++;
    last = last ?: at;
    snprintf(element, sizeof element, "%.*s", (int)(last - at + 1), at);
    return match_one(matcher, element, is_literal) ? last + 1 : NULL;
}

/* Whether the pattern matches the path, or a folder above it. With `or_below`, the path ends with a slash,
 * and it is enough that the pattern could match something in that folder. */
static bool matches(const char *pattern, Matcher *matcher, bool or_below) {
    memset(matcher->reached, 0, matcher->length + 1);
    matcher->reached[0] = true;

    for (const char *at = pattern; *at;) {
        at = match_element(matcher, at, at == pattern);
        if (!at)
            return false;
        if (or_below && matcher->reached[matcher->length])
            return true;
    }
    for (size_t i = 1; i <= matcher->length; i++)
        if (matcher->reached[i] && (i == matcher->length || matcher->path[i] == '/'))
            return true;
    return false;
}

bool ignore_skips(char *const *patterns, const char *path, bool is_folder) {
    char with_slash[PATH_MAX + 1];
    Matcher matcher;
    bool is_skipped = false;

    /* A path that is too long to match might be one that the patterns name. */
    size_t length = strlen(path);
    if (length >= PATH_MAX)
        return strv_count(patterns) > 0;
    snprintf(with_slash, sizeof with_slash, "%s/", path);
    matcher.path = with_slash;

    /* The last pattern that matches decides. */
    STRV_EACH (pattern, patterns) {
        bool is_exception = (*pattern)[0] == '!';
        if (is_exception != is_skipped)
            continue;
        bool or_below = is_exception && is_folder;
        matcher.length = or_below ? length + 1 : length;
        if (matches(is_exception ? *pattern + 1 : *pattern, &matcher, or_below))
            is_skipped = !is_exception;
    }
    return is_skipped;
}
