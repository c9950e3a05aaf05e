/* Checks, changes and compares labels. */
#include "labels.h"

#include "text.h"

/* The text is valid UTF-8, in which all bytes of a character but the first are 10xxxxxx. */
static size_t count_characters(const char *text) {
    size_t count = 0;

    for (const char *at = text; *at; at++)
        if (((uint8_t)*at & 0xc0) != 0x80)
            count++;
    return count;
}

static int check_label(const char *key, const json_t *value, Error *error) {
    size_t key_length = count_characters(key);

    if (key_length == 0 || key_length > LABEL_KEY_LENGTH_MAX)
        return error_set(error, EINVAL, "a label's key has 1 to %d characters", LABEL_KEY_LENGTH_MAX);
    if (!json_is_string(value))
        return error_set(error, EINVAL, "a label's value must be a text");
    if (count_characters(json_string_value(value)) > LABEL_VALUE_LENGTH_MAX)
        return error_set(error, EINVAL, "a label's value has at most %d characters", LABEL_VALUE_LENGTH_MAX);
    return 0;
}

int labels_check(const json_t *labels, Error *error) {
    const char *key;
    json_t *value;

    if (labels && !json_is_object(labels))
        return error_set(error, EINVAL, "the labels are malformed");
    if (json_object_size(labels) > LABELS_MAX)
        return error_set(error, E2BIG, "a sandbox has at most %d labels", LABELS_MAX);
    json_object_foreach ((json_t *)labels, key, value) {
        int r = check_label(key, value, error);
        if (r < 0)
            return r;
    }
    return 0;
}

int labels_set(json_t **labels, const char *assignment, Error *error) {
    const char *equals = strchr(assignment, '=');

    if (!equals)
        return error_set(error, EINVAL, "write a label as KEY=VALUE");
    if (!utf8_valid(assignment, strlen(assignment)))
        return error_set(error, EINVAL, "a label must be UTF-8");
    if (!*labels)
        *labels = json_object();
    auto_free char *key = strndup(assignment, (size_t)(equals - assignment));
    if (json_object_set_new(*labels, key, json_string(equals + 1)) < 0)
        return error_oom(error);
    return labels_check(*labels, error);
}

int labels_set_all(json_t **labels, char *const *assignments, Error *error) {
    STRV_EACH (assignment, assignments) {
        int r = labels_set(labels, *assignment, error);
        if (r < 0)
            return r;
    }
    return 0;
}

int labels_change(const json_t *labels, const json_t *removed, const json_t *added, json_t **ret,
                  Error *error) {
    auto_json json_t *changed = labels ? json_copy((json_t *)labels) : json_object();
    const json_t *key;
    size_t i;

    if (!changed)
        return error_oom(error);
    int r = labels_check(added, error);
    if (r < 0)
        return r;
    json_array_foreach (removed, i, key)
        json_object_del(changed, json_string_value(key) ?: "");
    if (added && json_object_update(changed, (json_t *)added) < 0)
        return error_set(error, EINVAL, "the labels are malformed");
    r = labels_check(changed, error);
    if (r < 0)
        return r;
    *ret = TAKE(changed);
    return 0;
}

bool labels_match(const json_t *labels, const json_t *wanted) {
    const char *key;
    json_t *value;

    json_object_foreach ((json_t *)wanted, key, value)
        if (!json_equal(json_object_get(labels, key), value))
            return false;
    return true;
}
