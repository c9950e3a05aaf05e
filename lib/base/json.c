/* Parses and writes JSON, and converts between JSON and arbitrary bytes. */
#include "json.h"

#include <resolv.h>

#include "file.h"
#include "text.h"

int json_parse_object(const void *text, size_t size, json_t **ret) {
    auto_json json_t *value = json_loadb(text, size, JSON_REJECT_DUPLICATES, NULL);
    if (!json_is_object(value))
        return -EBADMSG;
    *ret = TAKE(value);
    return 0;
}

size_t json_count_values(const void *text, size_t size, size_t *ret_depth) {
    size_t values = 0, depth = 0, deepest = 0;
    bool quoted = false;

    for (size_t at = 0; at < size; at++) {
        char c = ((const char *)text)[at];
        if (c == '"')
            quoted = !quoted;
        else if (quoted) {
            if (c == '\\')
                at++;
        } else if (c == ',')
            values++;
        else if (c == '[' || c == '{') {
            values++;
            depth++;
            deepest = MAX(deepest, depth);
        } else if ((c == ']' || c == '}') && depth > 0)
            depth--;
    }
    *ret_depth = deepest;
    return values;
}

int json_read_file(int dir, const char *path, json_t **ret) {
    auto_free char *text = NULL;
    size_t size;
    int r = file_read(dir, path, JSON_FILE_MAX, &text, &size);
    if (r < 0)
        return r;
    return json_parse_object(text, size, ret);
}

int json_write_file(int dir, const char *name, mode_t mode, const json_t *value) {
    if (!value)
        return -ENOMEM;
    auto_free char *text = json_dumps(value, JSON_COMPACT);
    if (!text)
        return -ENOMEM;
    /* The final newline takes the place of the NUL. */
    size_t length = strlen(text);
    text[length] = '\n';
    return file_replace(dir, name, mode, text, length + 1);
}

int json_print(const json_t *value) {
    if (!value)
        return -EIO;
    /* Print only ASCII, because jansson would pass a guest's C1 controls to the terminal unescaped. */
    if (json_dumpf(value, stdout, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12)) < 0)
        return -EIO;
    if (putchar('\n') < 0)
        return -EIO;
    return fflush(stdout) == 0 ? 0 : -EIO;
}

const char *json_get_text(const json_t *object, const char *key, const char *fallback) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ?: fallback;
}

uint64_t json_get_number(const json_t *object, const char *key, uint64_t fallback) {
    const json_t *value = json_object_get(object, key);
    if (!json_is_integer(value) || json_integer_value(value) < 0)
        return fallback;
    return (uint64_t)json_integer_value(value);
}

uint64_t json_get_limit(const json_t *object, const char *key, uint64_t fallback) {
    if (json_integer_value(json_object_get(object, key)) < 0)
        return FOREVER;
    return json_get_number(object, key, fallback);
}

bool json_get_flag(const json_t *object, const char *key) {
    return json_is_true(json_object_get(object, key));
}

json_t *json_base64(const void *bytes, size_t size) {
    size_t capacity = size / 3 * 4 + 8;
    auto_free char *text = malloc(capacity);
    if (!text)
        return NULL;
    if (b64_ntop(bytes, size, text, capacity) < 0)
        return NULL;
    return json_string_nocheck(text);
}

int json_from_base64(const json_t *value, Buffer *bytes) {
    if (!value)
        return 0;
    if (!json_is_string(value))
        return -EBADMSG;

    size_t room = json_string_length(value) + 1;
    int r = buffer_reserve(bytes, room);
    if (r < 0)
        return r;
    int size = b64_pton(json_string_value(value), bytes->memory + bytes->end, room);
    if (size < 0)
        return -EBADMSG;
    bytes->end += (size_t)size;
    return 0;
}

json_t *json_bytes(const char *text) {
    json_t *string = json_string(text);
    if (string)
        return string;
    return json_pack("{s:o}", "base64", json_base64(text, strlen(text)));
}

json_t *json_lossy(const void *bytes, size_t size) {
    static const char replacement[] = {'\xef', '\xbf', '\xbd'};
    auto_free char *text = malloc(size * sizeof replacement + 1);
    size_t used = 0;

    if (!text)
        return NULL;
    for (size_t at = 0; at < size;) {
        uint32_t code;
        const char *from = (const char *)bytes + at;
        size_t length = utf8_character(from, size - at, &code);
        if (length > 0) {
            memcpy(text + used, from, length);
            used += length;
            at += length;
        } else {
            memcpy(text + used, replacement, sizeof replacement);
            used += sizeof replacement;
            at++;
        }
    }
    return json_stringn_nocheck(text, used);
}

int json_to_bytes(const json_t *value, char **ret) {
    const char *plain = json_string_value(value), *encoded = json_get_text(value, "base64", NULL);
    if (!plain && !encoded)
        return -EBADMSG;
    auto_free char *text = strdup(plain ?: encoded);
    if (!text)
        return -ENOMEM;
    if (!plain) {
        int size = b64_pton(encoded, (unsigned char *)text, strlen(encoded));
        if (size < 0)
            return -EBADMSG;
        /* The result is a C string, which a NUL would cut short unnoticed. */
        if (memchr(text, '\0', (size_t)size))
            return -EBADMSG;
        text[size] = '\0';
    }
    *ret = TAKE(text);
    return 0;
}

json_t *json_from_strv(char *const *list) {
    auto_json json_t *array = json_array();
    STRV_EACH (item, list)
        if (json_array_append_new(array, json_bytes(*item)) < 0)
            return NULL;
    return TAKE(array);
}

int json_to_strv(const json_t *array, char ***list) {
    if (array && !json_is_array(array))
        return -EBADMSG;
    if (json_array_size(array) > WORDS_MAX)
        return -E2BIG;
    for (size_t i = 0; i < json_array_size(array); i++) {
        char *text;
        int r = json_to_bytes(json_array_get(array, i), &text);
        if (r < 0)
            return r;
        r = strv_take(list, text);
        if (r < 0)
            return r;
    }
    return 0;
}
