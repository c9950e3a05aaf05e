#include "members.h"

#include "refusal.h"

json_t *member_get(const json_t *object, const char *name) {
    json_t *value = json_object_get(object, name);

    return json_is_null(value) ? NULL : value;
}

static int refuse_type(const char *name, const char *wanted, Error *error) {
    return refuse(error, "bad_request", "%s must be %s", name, wanted);
}

int member_flag(const json_t *object, const char *name, bool *flag, Error *error) {
    const json_t *value = member_get(object, name);

    if (!value)
        return 0;
    if (!json_is_boolean(value))
        return refuse_type(name, "true or false", error);
    *flag = json_is_true(value);
    return 0;
}

int member_text(const json_t *object, const char *name, const char **text, Error *error) {
    const json_t *value = member_get(object, name);

    if (!value)
        return 0;
    if (!json_is_string(value))
        return refuse_type(name, "a string", error);
    *text = json_string_value(value);
    return 0;
}

int member_count(const json_t *object, const char *name, uint64_t least, uint64_t most, uint64_t *count,
                 Error *error) {
    const json_t *value = member_get(object, name);

    if (!value)
        return 0;
    /* Python sends 60.0 for a time that a program has computed. */
    double number = json_number_value(value);
    bool is_in_range = json_is_number(value) && number >= (double)least && number <= (double)most;
    if (!is_in_range || (double)(uint64_t)number < number)
        return refuse(error, "bad_request", "%s must be a whole number from %" PRIu64 " to %" PRIu64, name,
                      least, most);
    *count = (uint64_t)number;
    return 0;
}

int member_object(const json_t *object, const char *name, json_t **value, Error *error) {
    json_t *found = member_get(object, name);

    if (!found)
        return 0;
    if (!json_is_object(found))
        return refuse_type(name, "an object", error);
    *value = found;
    return 0;
}

int member_text_map(const json_t *object, const char *name, json_t **value, Error *error) {
    json_t *found = member_get(object, name), *item;
    const char *key;

    json_object_foreach (found, key, item)
        if (!json_is_string(item))
            return refuse_type(name, "an object of strings", error);
    return member_object(object, name, value, error);
}

int member_text_list(const json_t *object, const char *name, json_t **value, Error *error) {
    json_t *found = member_get(object, name), *item;
    size_t i;

    if (!found)
        return 0;
    if (!json_is_array(found))
        return refuse_type(name, "an array of strings", error);
    json_array_foreach (found, i, item)
        if (!json_is_string(item))
            return refuse_type(name, "an array of strings", error);
    *value = found;
    return 0;
}

static bool is_empty(const json_t *value) {
    if (json_is_object(value))
        return json_object_size(value) == 0;
    if (json_is_array(value))
        return json_array_size(value) == 0;
    return json_is_string(value) && json_string_length(value) == 0;
}

int member_refuse_unsupported(const json_t *object, const char *name, Error *error) {
    const json_t *value = member_get(object, name);

    if (!value || is_empty(value))
        return 0;
    return refuse(error, "bad_request", "sbx does not offer %s, and will not go on without it; leave it out",
                  name);
}
