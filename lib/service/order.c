/* Converting between the members of an order and sbx's settings. */
#include "order.h"

#include "environment.h"
#include "format.h"
#include "refusal.h"
#include "tree.h"

#define LIST_SEPARATORS " \t\n,"

static const struct {
    const char *name;
    uint64_t unit; /* How many of the setting's units make one of the member's. 0 if it is not a number. */
} members[KEY_COUNT] = {
    [KEY_IMAGE] = {"image"},
    [KEY_VCPUS] = {"vcpus", 1000},
    [KEY_MEMORY] = {"memory_mib", MIB},
    [KEY_DISK] = {"disk_mib", MIB},
    [KEY_NETWORK] = {"network"},
    [KEY_ALLOW] = {"allow"},
    [KEY_DENY] = {"deny"},
    [KEY_GRANT] = {"grants"},
    [KEY_VOLUME] = {"volumes"},
    [KEY_PUBLISH] = {"publish"},
    [KEY_MAX_PUBLISH] = {"max_publish"},
    [KEY_FROM] = {"snapshot"},
    [KEY_COLD] = {"cold"},
    [KEY_TIMEOUT] = {"timeout_seconds", SECOND},
    [KEY_TTL] = {"ttl_seconds", SECOND},
    [KEY_IDLE] = {"idle_seconds", SECOND},
    [KEY_ON_TTL] = {"on_ttl"},
    [KEY_ON_IDLE] = {"on_idle"},
    [KEY_WAKE] = {"wake"},
    [KEY_SLEEP_TTL] = {"sleep_ttl_seconds", SECOND},
    [KEY_USER] = {"user"},
    [KEY_WORKING_DIRECTORY] = {"cwd"},
    [KEY_RESULTS_FROM] = {"results_from"},
    [KEY_RESULTS_DELETIONS] = {"results_deletions"},
};

const char *order_member(Key key) {
    return members[key].name;
}

uint64_t order_unit(Key key) {
    return members[key].unit;
}

uint64_t order_convert(const json_t *value, Key key, uint64_t fallback) {
    if (!json_is_number(value))
        return fallback;
    return (uint64_t)(json_number_value(value) * (double)members[key].unit + 0.5);
}

uint64_t order_get(const json_t *order, Key key, uint64_t fallback) {
    return order_convert(json_object_get(order, members[key].name), key, fallback);
}

void order_set(json_t *order, Key key, uint64_t number) {
    uint64_t unit = members[key].unit;
    json_t *value;

    if (unit == MIB || number % unit == 0)
        value = json_integer((json_int_t)(number / unit));
    else
        value = json_real((double)number / (double)unit);
    json_object_set_new(order, members[key].name, value);
}

char *order_join(const json_t *array) {
    auto_free char *text = NULL;
    const json_t *item;
    size_t i;

    json_array_foreach (array, i, item) {
        const char *word = json_string_value(item) ?: "";
        auto_free char *earlier = TAKE(text);
        if (earlier)
            text = text_format("%s %s", earlier, word);
        else
            text = strdup(word);
        if (!text)
            return NULL;
    }
    return TAKE(text);
}

json_t *order_split(const char *text) {
    json_t *array = json_array();

    for (;;) {
        text += strspn(text, LIST_SEPARATORS);
        size_t length = strcspn(text, LIST_SEPARATORS);
        if (length == 0)
            return array;
        json_array_append_new(array, json_lossy(text, length));
        text += length;
    }
}

/* Returns the member's value as it would be written in a job file. */
static char *format_as_setting(const json_t *value, Key key) {
    uint64_t unit = members[key].unit, number = order_convert(value, key, 0);

    if (json_is_array(value))
        return order_join(value);
    if (json_is_boolean(value))
        return strdup(json_is_true(value) ? "yes" : "no");
    if (unit == SECOND)
        return text_format("%" PRIu64 "us", number);
    /* format_size() would round the size. */
    if (unit == MIB)
        return text_format("%" PRIu64 "M", number / MIB);
    if (unit > 0)
        return strdup(format_milli(number).text);

    /* A setting loses the quotes around its value. In a path from an order they are part of the name. */
    const char *text = json_string_value(value) ?: "";
    if (text[0] == '"' || text[0] == '\'')
        return text_format("./%s", text);
    return strdup(text);
}

static int set_from_member(Settings *settings, Key key, const json_t *value, Error *error) {
    bool is_empty_list = json_is_array(value) && json_array_size(value) == 0;

    if (!value || is_empty_list)
        return 0;
    auto_free char *text = format_as_setting(value, key);
    if (!text)
        return error_oom(error);
    return settings_set(settings, key, text, "the request", error);
}

int order_to_settings(const json_t *order, Settings *settings, const char **ret_member, Error *error) {
    for (Key key = 0; key < KEY_COUNT; key++) {
        const char *name = members[key].name;
        if (!name)
            continue;
        int r = set_from_member(settings, key, json_object_get(order, name), error);
        if (r < 0) {
            *ret_member = name;
            return error_reason(error, r, "bad_request");
        }
    }
    return 0;
}

static int add_variables(json_t *variables, char ***environment, Error *error) {
    const char *name;
    json_t *value;

    json_object_foreach (variables, name, value) {
        auto_free char *assignment = text_format("%s=%s", name, json_string_value(value) ?: "");
        if (!assignment)
            return error_oom(error);
        int r = environment_set(environment, assignment, error);
        if (r < 0)
            return error_reason(error, r, "bad_request");
    }
    return 0;
}

int order_environment(const json_t *order, char ***environment, Error *error) {
    int r = add_variables(json_object_get(order, "env"), environment, error);
    if (r < 0)
        return r;
    return add_variables(json_object_get(order, "secrets"), environment, error);
}

bool order_has_secrets(const json_t *order) {
    return json_object_size(json_object_get(order, "secrets")) > 0;
}

int order_refuse_files(uint64_t task_max_files, Error *error) {
    return refuse(
        error, "too_large",
        "the task's files pass this host's limit of %s (TaskMaxFiles=), or of %d files and folders; "
        "packing them adds about 1K for each",
        format_size(task_max_files).text, TREE_ENTRIES_MAX);
}
