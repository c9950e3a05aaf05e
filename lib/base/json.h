/* jansson, with the conventions that all of sbx's files and messages share. */
#pragma once

#include <jansson.h>

#include "buffer.h"

#define JSON_FILE_MAX (4 * MIB)

static inline void release_json(json_t **value) {
    json_decref(*value);
}
#define auto_json ON_EXIT(release_json)

/* Parses one object. A duplicate key, or any text that is not an object, gives -EBADMSG. */
int json_parse_object(const void *text, size_t size, json_t **ret);
/* Estimates how many values a JSON text has and how deeply they nest, without parsing it. Use it to limit
 * untrusted text: a value of two bytes takes hundreds of bytes of memory once it is parsed. */
size_t json_count_values(const void *text, size_t size, size_t *ret_depth);
int json_read_file(int dir, const char *path, json_t **ret);
/* Replaces the file atomically. A NULL value gives -ENOMEM, so that json_pack() needs no check of its own. */
int json_write_file(int dir, const char *name, mode_t mode, const json_t *value);
/* Prints the value as one line on standard output. */
int json_print(const json_t *value);

/* These return a member's value, or the fallback when it is absent or of another type. A negative
 * number counts as another type. */
const char *json_get_text(const json_t *object, const char *key, const char *fallback);
uint64_t json_get_number(const json_t *object, const char *key, uint64_t fallback);
bool json_get_flag(const json_t *object, const char *key);
/* For a limit that may be FOREVER. JSON's integers are signed, so that is written as a negative number. */
uint64_t json_get_limit(const json_t *object, const char *key, uint64_t fallback);

/* JSON strings are UTF-8, and arguments, paths and output are not. json_bytes() is lossless: it gives a
 * string where it can and {"base64": ...} otherwise. json_lossy() puts U+FFFD where the bytes are
 * not UTF-8. */
json_t *json_bytes(const char *text);
json_t *json_lossy(const void *bytes, size_t size);
/* Reverses json_bytes(). */
int json_to_bytes(const json_t *value, char **ret);

json_t *json_base64(const void *bytes, size_t size);
/* Decodes a string of base64 and appends it to `bytes`. NULL counts as an empty string. */
int json_from_base64(const json_t *value, Buffer *bytes);

json_t *json_from_strv(char *const *list);
/* Appends to the list. NULL counts as an empty array. */
int json_to_strv(const json_t *array, char ***list);
