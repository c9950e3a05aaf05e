/* Turns sbxctl's options into the members of a request to the API. */
#include "api-members.h"

#include "format.h"
#include "order.h"
#include "text.h"
#include "value.h"

typedef struct NumberOption {
    const char *option;
    const char *member;
    int (*parse)(const char *text, uint64_t *ret, Error *error);
    uint64_t unit; /* What `parse` returns for a member of 1. */
    bool rounds_down;
} NumberOption;

static const NumberOption number_options[] = {
    {"priority", "priority", parse_count, 1},
    {"max-attempts", "max_attempts", parse_count, 1},
    {"lifetime", "lifetime_seconds", parse_time, SECOND},
    {"max-vcpus", "max_vcpus", parse_milli, 1000},
    {"max-memory", "max_memory_mib", parse_size, MIB, .rounds_down = true},
    {"max-disk", "max_disk_mib", parse_size, MIB, .rounds_down = true},
    {"max-timeout", "max_timeout_seconds", parse_time, SECOND},
    {"max-ttl", "max_ttl_seconds", parse_time, SECOND},
    {"max-sandboxes", "max_sandboxes", parse_count, 1},
    {"max-snapshots", "max_snapshots", parse_count, 1},
    {"max-storage", "max_storage_mib", parse_size, MIB, .rounds_down = true},
    {"max-tasks", "max_tasks", parse_count, 1},
    {"max-rate", "max_rate", parse_count, 1},
};

static json_t *number_to_json(const NumberOption *option, uint64_t number, bool negative) {
    if (option->rounds_down || number % option->unit == 0) {
        json_int_t whole = (json_int_t)MIN(number / option->unit, INT64_MAX);
        return json_integer(negative ? -whole : whole);
    }
    double fraction = (double)number / (double)option->unit;
    return json_real(negative ? -fraction : fraction);
}

static int add_number(const NumberOption *option, const char *text, json_t *object, Error *error) {
    bool negative = text[0] == '-';
    uint64_t number;

    int r = option->parse(negative ? text + 1 : text, &number, error);
    if (r < 0) {
        r = error_prefix(error, EINVAL, "--%s %.64s", option->option, text);
        return error_reason(error, r, "bad_request");
    }
    /* The API has no "infinity". The longest time that it accepts stands for no limit. */
    if (option->parse == parse_time)
        number = MIN(number, ORDER_TIME_MAX);

    json_t *value = number_to_json(option, number, negative);
    if (json_object_set_new(object, option->member, value) < 0)
        return error_oom(error);
    return 0;
}

static void add_setting(Key key, const Setting *setting, json_t *object) {
    if (setting->number > 0) {
        uint64_t number = setting->number;
        if (key == KEY_TIMEOUT)
            number = MIN(number, ORDER_TIME_MAX);
        order_set(object, key, number);
    } else if (key == KEY_ALLOW || key == KEY_DENY || key == KEY_GRANT || key == KEY_MAX_PUBLISH)
        json_object_set_new(object, order_member(key), order_split(setting->text));
    else
        json_object_set_new(object, order_member(key), json_bytes(setting->text));
}

int api_members_from_options(const Options *options, json_t *object, Error *error) {
    for (Key key = 0; key < KEY_COUNT; key++) {
        const Setting *setting = &options->settings.of[key];
        if (setting->asked && order_member(key))
            add_setting(key, setting, object);
    }
    if (options->labels && json_object_set(object, "metadata", options->labels) < 0)
        return error_oom(error);

    for (size_t i = 0; i < COUNT_OF(number_options); i++) {
        const char *text = json_get_text(options->api_values, number_options[i].option, NULL);
        if (!text)
            continue;
        int r = add_number(&number_options[i], text, object, error);
        if (r < 0)
            return r;
    }
    return 0;
}

typedef struct OptionOfMember {
    const char *name; /* NULL if the member has no option. */
    uint64_t unit;    /* MIB or SECOND, if the option is a size or a time. */
} OptionOfMember;

static OptionOfMember find_option(const char *member) {
    static const struct {
        const char *member, *option;
    } others[] = {
        {"archive_base64", "workspace"},
        {"env", "env"},
        {"public", "public"},
        {"secrets", "secret"},
        {"state", "state"},
        {"tenant", "tenant"},
        {"architecture", "architecture"},
    };

    for (Key key = 0; key < KEY_COUNT; key++)
        if (order_member(key) && str_equal(order_member(key), member))
            return (OptionOfMember){key_option(key), order_unit(key)};
    for (size_t i = 0; i < COUNT_OF(number_options); i++)
        if (str_equal(number_options[i].member, member))
            return (OptionOfMember){number_options[i].option, number_options[i].unit};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (str_equal(others[i].member, member))
            return (OptionOfMember){.name = others[i].option};
    return (OptionOfMember){0};
}

/* The API states a bound in the unit of the member, as in "must be at least 128". */
static void set_complaint(const char *complaint, uint64_t unit, Error *error) {
    bool is_bound = text_after(complaint, "must be at ") != NULL;

    if (!is_bound || (unit != MIB && unit != SECOND)) {
        error_set(error, 0, "%s", complaint);
        return;
    }
    const char *number = strrchr(complaint, ' ') + 1;
    uint64_t bound = (uint64_t)(strtod(number, NULL) * (double)unit + 0.5);
    Formatted shown = unit == MIB ? format_size(bound) : format_time(bound);
    error_set(error, 0, "%.*s%s", (int)(number - complaint), complaint, shown.text);
}

void api_members_reword(const char *param, Error *error) {
    const Error original = *error;
    char member[64];

    const char *after_param = text_after(original.message, param);
    const char *complaint = after_param ? text_after(after_param, ": ") : NULL;
    if (!complaint)
        return;

    /* A parameter may be "rights.allow[2]" or "env.NAME". */
    const char *start = text_after(param, "rights.") ?: param;
    snprintf(member, sizeof member, "%.*s", (int)strcspn(start, ".["), start);
    OptionOfMember option = find_option(member);
    if (!option.name)
        return;
    set_complaint(complaint, option.unit, error);
    error_prefix(error, 0, "--%s", option.name);
}
