#include "url.h"

#include <ctype.h>

#include "text.h"

int url_decode(const char *text, size_t size, bool is_query, char **ret) {
    auto_free char *decoded = malloc(size + 1);
    size_t length = 0;

    if (!decoded)
        return -ENOMEM;
    for (size_t i = 0; i < size; i++) {
        char byte = text[i];

        if (byte == '+' && is_query)
            byte = ' ';
        else if (byte == '%') {
            if (size - i < 3 || !isxdigit((unsigned char)text[i + 1]) ||
                !isxdigit((unsigned char)text[i + 2]))
                return -EBADMSG;
            char digits[] = {text[i + 1], text[i + 2], '\0'};
            byte = (char)strtoul(digits, NULL, 16);
            i += 2;
        }
        decoded[length++] = byte;
    }
    decoded[length] = '\0';
    if (strlen(decoded) != length || !utf8_valid(decoded, length))
        return -EBADMSG;
    *ret = TAKE(decoded);
    return 0;
}

static int add_parameter(const char *text, size_t size, json_t *parameters) {
    const char *equals = memchr(text, '=', size), *end = text + size;
    const char *value_start = equals ? equals + 1 : end;
    auto_free char *name = NULL, *value = NULL;

    int r = url_decode(text, (size_t)((equals ?: end) - text), true, &name);
    if (r < 0)
        return r;
    r = url_decode(value_start, (size_t)(end - value_start), true, &value);
    if (r < 0)
        return r;
    return json_object_set_new(parameters, name, json_string(value)) < 0 ? -ENOMEM : 0;
}

int url_parse_query(const char *query, json_t *parameters) {
    for (unsigned count = 0;; count++) {
        query += strspn(query, "&");
        if (!query[0])
            return 0;
        if (count == QUERY_PARAMETERS_MAX)
            return -E2BIG;
        size_t size = strcspn(query, "&");
        int r = add_parameter(query, size, parameters);
        if (r < 0)
            return r;
        query += size;
    }
}

static int add_segment(const char *name, size_t name_size, const char *text, size_t size, json_t *arguments) {
    auto_free char *value = NULL;

    int r = url_decode(text, size, false, &value);
    if (r < 0)
        return r;
    return json_object_setn_new(arguments, name, name_size, json_string(value)) < 0 ? -ENOMEM : 0;
}

/* With no arguments, this only compares. */
static int walk_segments(const char *pattern, const char *path, json_t *arguments) {
    while (pattern[0] == '/' && path[0] == '/') {
        pattern++;
        path++;
        size_t wanted = strcspn(pattern, "/"), size = strcspn(path, "/?");

        bool is_argument = pattern[0] == '{';
        bool matches = is_argument ? size > 0 : size == wanted && strncmp(pattern, path, size) == 0;
        if (!matches)
            return 0;
        if (is_argument && arguments) {
            int r = add_segment(pattern + 1, wanted - 2, path, size, arguments);
            if (r < 0)
                return r;
        }
        pattern += wanted;
        path += size;
    }
    return !pattern[0] && (!path[0] || path[0] == '?');
}

int url_match_path(const char *pattern, const char *path, json_t *arguments) {
    if (walk_segments(pattern, path, NULL) == 0)
        return 0;
    return walk_segments(pattern, path, arguments);
}

int url_parse_metadata(const char *text, json_t **ret) {
    auto_json json_t *once = json_object(), *twice = json_object();
    const char *name;
    json_t *value;

    int r = url_parse_query(text, once);
    if (r < 0)
        return r;
    json_object_foreach (once, name, value) {
        auto_free char *key = NULL, *wanted = NULL;

        r = url_decode(name, strlen(name), false, &key);
        if (r < 0)
            return r;
        r = url_decode(json_string_value(value), json_string_length(value), false, &wanted);
        if (r < 0)
            return r;
        if (json_object_set_new(twice, key, json_string(wanted)) < 0)
            return -ENOMEM;
    }
    *ret = TAKE(twice);
    return 0;
}
