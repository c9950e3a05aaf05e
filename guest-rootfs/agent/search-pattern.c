#include "search-pattern.h"

#include <fnmatch.h>

#include "text.h"

/* Globs */

/* Both texts are taken a component at a time. */
static bool components_match(const char *glob, const char *path) {
    size_t glob_length = strcspn(glob, "/"), name_length = strcspn(path, "/");
    const char *glob_rest = glob[glob_length] ? glob + glob_length + 1 : NULL;
    const char *path_rest = path[name_length] ? path + name_length + 1 : NULL;

    if (glob_length == 2 && text_after(glob, "**")) {
        if (!glob_rest || components_match(glob_rest, path))
            return true;
        return path_rest && components_match(glob, path_rest);
    }

    auto_free char *component = strndup(glob, glob_length);
    auto_free char *name = strndup(path, name_length);
    if (!component || !name || fnmatch(component, name, 0) != 0)
        return false;
    if (!glob_rest || !path_rest)
        return !glob_rest && !path_rest;
    return components_match(glob_rest, path_rest);
}

/* Returns the first of the `wanted` characters that is neither escaped nor inside braces, or NULL. */
static const char *find_outside_braces(const char *text, const char *wanted) {
    unsigned depth = 0;

    for (; *text; text++) {
        if (*text == '\\' && text[1])
            text++;
        else if (depth == 0 && strchr(wanted, *text))
            return text;
        else if (*text == '{')
            depth++;
        else if (*text == '}' && depth > 0)
            depth--;
    }
    return NULL;
}

static bool plain_glob_matches(const char *glob, const char *relative) {
    const char *slash = strrchr(relative, '/');

    if (!strchr(glob, '/'))
        return components_match(glob, slash ? slash + 1 : relative);
    return components_match(text_after(glob, "./") ?: glob, relative);
}

bool glob_matches(const char *glob, const char *relative) {
    const char *open = find_outside_braces(glob, "{");
    const char *close = open ? find_outside_braces(open + 1, "}") : NULL;

    if (!close)
        return plain_glob_matches(glob, relative);
    for (const char *choice = open + 1; choice <= close;) {
        const char *end = find_outside_braces(choice, ",}");

        auto_free char *expanded =
            text_format("%.*s%.*s%s", (int)(open - glob), glob, (int)(end - choice), choice, close + 1);
        if (expanded && glob_matches(expanded, relative))
            return true;
        choice = end + 1;
    }
    return false;
}

/* Patterns */

static void quote_literal(const char *text, char *out) {
    for (; *text; text++) {
        if (strchr(".[()*+?{|^$\\", *text))
            *out++ = '\\';
        *out++ = *text;
    }
    *out = '\0';
}

/* libc would take these escapes for plain letters, and so would silently match something else. */
static const char *translate_escape(char letter, bool in_brackets) {
    switch (letter) {
    case 'd':
        return in_brackets ? "0-9" : "[0-9]";
    case 'D':
        return in_brackets ? NULL : "[^0-9]";
    case 's':
        return in_brackets ? "[:space:]" : NULL;
    case 'w':
        return in_brackets ? "[:alnum:]_" : NULL;
    case 't':
        return "\t";
    default:
        return NULL;
    }
}

/* Returns how many bytes at the start of `text` belong together, and keeps track of brackets. */
static size_t token_length(const char *text, bool *in_brackets) {
    if (text[0] == '\\' && text[1] && (!*in_brackets || text[1] == '\\'))
        return 2;
    if (text[0] == '[' && !*in_brackets) {
        size_t length = text[1] == '^' ? 2 : 1;

        *in_brackets = true;
        return text[length] == ']' ? length + 1 : length;
    }

    const char *class_end = text_after(text, "[:") ? strstr(text, ":]") : NULL;
    if (class_end)
        return (size_t)(class_end - text) + strlen(":]");
    if (text[0] == ']')
        *in_brackets = false;
    return 1;
}

static void translate_escapes(const char *text, char *out) {
    bool in_brackets = false;

    while (*text) {
        const char *translated = text[0] == '\\' ? translate_escape(text[1], in_brackets) : NULL;
        if (translated) {
            out = stpcpy(out, translated);
            text += 2;
            continue;
        }
        size_t length = token_length(text, &in_brackets);
        out = mempcpy(out, text, length);
        text += length;
    }
    *out = '\0';
}

int pattern_compile(const char *text, bool is_literal, bool ignores_case, Pattern *ret, Error *error) {
    /* No translation is more than five times as long as what it stands for. */
    char expression[5 * SEARCH_PATTERN_MAX + 1];
    char cause[128];

    if (strlen(text) > SEARCH_PATTERN_MAX)
        return error_set(error, EINVAL, "it is longer than the limit of %d bytes", SEARCH_PATTERN_MAX);
    if (strchr(text, '\n'))
        return error_set(error, EINVAL, "it has a newline, and a match lies within one line");
    *ret = (Pattern){0};
    if (!ignores_case && (is_literal || !strpbrk(text, ".[()*+?{|^$\\"))) {
        ret->literal = text;
        return 0;
    }

    if (is_literal)
        quote_literal(text, expression);
    else
        translate_escapes(text, expression);
    int code = regcomp(&ret->regex, expression, REG_EXTENDED | REG_NEWLINE | (ignores_case ? REG_ICASE : 0));
    if (code == 0)
        return 0;
    regerror(code, &ret->regex, cause, sizeof cause);
    return error_set(error, EINVAL, "%s", cause);
}

void pattern_done(Pattern *pattern) {
    if (!pattern->literal)
        regfree(&pattern->regex);
}

static int find_match(const Pattern *pattern, const char *text, size_t size, regmatch_t *ret) {
    if (pattern->literal) {
        size_t length = strlen(pattern->literal);
        const char *found = memmem(text, size, pattern->literal, length);
        if (!found)
            return 0;
        *ret = (regmatch_t){.rm_so = (regoff_t)(found - text), .rm_eo = (regoff_t)(found + length - text)};
        return 1;
    }

    /* libc reports a lack of memory as a lack of matches. */
    errno = 0;
    *ret = (regmatch_t){.rm_eo = (regoff_t)size};
    if (regexec(&pattern->regex, text, 1, ret, REG_STARTEND) == 0)
        return 1;
    return errno == ENOMEM ? -ENOMEM : 0;
}

/* One call for many lines is much faster than a call for each. */
int pattern_find_line(const Pattern *pattern, const char *text, size_t size, LineMatch *ret) {
    const char *end = text + size;

    while (text < end) {
        regmatch_t match;

        int r = find_match(pattern, text, (size_t)(end - text), &match);
        if (r <= 0)
            return r;
        const char *start = text + match.rm_so;
        const char *before = memrchr(text, '\n', (size_t)match.rm_so);
        const char *line = before ? before + 1 : text;
        const char *line_end = memchr(start, '\n', (size_t)(end - start)) ?: end;
        if (line == end)
            return 0;

        /* \s matches a newline, so the match may have run on into the next line. */
        if (text + match.rm_eo > line_end) {
            r = find_match(pattern, line, (size_t)(line_end - line), &match);
            start = line + match.rm_so;
        }
        if (r != 0) {
            *ret = (LineMatch){
                .line = line, .line_size = (size_t)(line_end - line), .column = (size_t)(start - line)};
            return r;
        }
        text = line_end < end ? line_end + 1 : end;
    }
    return 0;
}
