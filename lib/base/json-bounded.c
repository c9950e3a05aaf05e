/* Parses the JSON text of a caller's request, within limits. */
#include "json-bounded.h"

#include "text.h"

#define JSON_DEPTH_MAX 16
#define JSON_VALUES_MAX 100000

/* A parsed value takes far more memory than its text, so the values are counted before the text is parsed. */
static int check_extent(const char *text, size_t size, const char *what, Error *error) {
    size_t depth;
    size_t values = json_count_values(text, size, &depth);

    if (depth > JSON_DEPTH_MAX) {
        error_set(error, EINVAL, "%s is nested deeper than the limit of %d", what, JSON_DEPTH_MAX);
        return error_reason(error, EINVAL, "bad_request");
    }
    if (values > JSON_VALUES_MAX) {
        error_set(error, EINVAL, "%s has more than the limit of %d values", what, JSON_VALUES_MAX);
        return error_reason(error, EINVAL, "too_large");
    }
    return 0;
}

/* jansson's own message is not used, because it quotes the input, which may be a secret. */
static const char *describe_fault(const json_error_t *fault) {
    switch (json_error_code(fault)) {
    case json_error_invalid_utf8:
        return "it is not UTF-8";
    case json_error_null_character:
    case json_error_null_byte_in_key:
        return "a string has a NUL in it; send bytes as base64";
    case json_error_duplicate_key:
        return "a member is given twice";
    case json_error_numeric_overflow:
        return "a number is too large";
    case json_error_premature_end_of_input:
        return "it ends early";
    default:
        return "it is not JSON";
    }
}

int json_parse_bounded(const void *text, size_t size, const char *what, json_t **ret, Error *error) {
    size_t mark_size = strlen(BYTE_ORDER_MARK);
    const char *start = text;
    json_error_t fault;

    if (size >= mark_size && memcmp(start, BYTE_ORDER_MARK, mark_size) == 0) {
        start += mark_size;
        size -= mark_size;
    }
    int r = check_extent(start, size, what, error);
    if (r < 0)
        return r;
    json_t *value = json_loadb(start, size, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &fault);
    if (!value) {
        error_set(error, EINVAL, "%s cannot be read at line %d, column %d: %s", what, fault.line,
                  fault.column, describe_fault(&fault));
        return error_reason(error, EINVAL, "bad_request");
    }
    *ret = value;
    return 0;
}
