/* Checking a key's value, and storing it in the settings. */
#include <limits.h>
#include <strings.h>

#include "conf.h"
#include "destination.h"
#include "environment.h"
#include "format.h"
#include "grants.h"
#include "key-table.h"
#include "labels.h"
#include "loan.h"
#include "port-mapping.h"
#include "preview-url.h"
#include "subnet.h"
#include "template-map.h"
#include "value.h"
#include "volume-mount.h"

#define CALENDAR_LENGTH_MAX 256
#define CALENDAR_ALPHABET "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789 *:,./~+_-"

static int bad_uid_range(Error *error) {
    return error_set(error, EINVAL, "write FIRST-LAST, with at least two uids and none above %d",
                     UID_HIGHEST);
}

int parse_uid_range(const char *text, uint32_t *ret_first, uint32_t *ret_last, Error *error) {
    size_t length = strcspn(text, "-");
    char first_text[24];
    uint64_t first, last;

    snprintf(first_text, sizeof first_text, "%.*s", (int)length, text);
    if (parse_count(first_text, &first, error) < 0)
        return bad_uid_range(error);
    if (first < UID_LOWEST)
        return error_set(
            error, EPERM,
            "a VM never runs as uid 0 or as another uid that accounts use; start the range at %d or above",
            UID_LOWEST);
    if (text[length] != '-')
        return bad_uid_range(error);
    if (parse_count(text + length + 1, &last, error) < 0)
        return bad_uid_range(error);
    if (last <= first || last > UID_HIGHEST)
        return bad_uid_range(error);
    *ret_first = (uint32_t)first;
    *ret_last = (uint32_t)last;
    return 0;
}

typedef struct NumberType {
    int (*parse)(const char *text, uint64_t *ret, Error *error);
    Formatted (*format)(uint64_t number);
} NumberType;

static const NumberType number_types[] = {
    [TYPE_COUNT] = {parse_count, format_count}, [TYPE_MILLI] = {parse_milli, format_milli},
    [TYPE_SIZE] = {parse_size, format_size},    [TYPE_RATE] = {parse_rate, format_rate},
    [TYPE_TIME] = {parse_time, format_time},
};

/* A number that is far too small is usually one whose unit was left out. */
static const char *hint_for_small_number(ValueType type, uint64_t number) {
    if (type == TYPE_TIME)
        return ", and infinity means no limit";
    if (type == TYPE_SIZE && number < 64 * KIB)
        return ", and a bare number counts bytes";
    if (type == TYPE_RATE && number <= 10 * KBIT)
        return ", and a bare number counts bits";
    return "";
}

static int parse_number(const KeyInfo *info, const char *text, uint64_t *ret, Error *error) {
    const NumberType *type = &number_types[info->type];
    uint64_t number = FOREVER;

    if (strcasecmp(text, "infinity") != 0) {
        int r = type->parse(text, &number, error);
        if (r < 0)
            return r;
    }
    if (number < info->min)
        return error_set(error, ERANGE, "too small; the least is %s%s", type->format(info->min).text,
                         hint_for_small_number(info->type, number));
    if (number > info->max)
        return error_set(error, ERANGE, "too large; the most is %s", type->format(info->max).text);
    *ret = number;
    return 0;
}

static int parse_flag(const char *text, uint64_t *ret, Error *error) {
    bool flag;

    int r = parse_boolean(text, &flag, error);
    if (r < 0)
        return r;
    *ret = flag;
    return 0;
}

/* Matches in any case, and rewrites `text` in the choice's own spelling. */
static int parse_choice(const KeyInfo *info, char *text, Error *error) {
    const char *choice = info->choices;

    while (*choice) {
        size_t length = strcspn(choice, ",");
        if (strlen(text) == length && strncasecmp(choice, text, length) == 0) {
            memcpy(text, choice, length);
            return 0;
        }
        choice += length;
        choice += strspn(choice, ", ");
    }
    return error_set(error, EINVAL, "not supported; use one of %s", info->choices);
}

static int check_path(const char *text, bool must_be_absolute, Error *error) {
    if (must_be_absolute && text[0] != '/')
        return error_set(error, EINVAL, "write an absolute path, which starts with /");
    if (strlen(text) >= PATH_MAX)
        return error_set(error, ENAMETOOLONG, "longer than %d bytes", PATH_MAX - 1);
    return 0;
}

static int check_address_pool(const char *text, Error *error) {
    Range pool;

    int r = parse_range(text, &pool, error);
    if (r < 0)
        return r;
    unsigned first_octet = pool.address >> 24;
    bool is_unicast = first_octet != 0 && first_octet != 127 && first_octet < 224;
    bool has_usable_size = pool.prefix >= 12 && pool.prefix <= SUBNET_PREFIX;
    if (!is_unicast || !has_usable_size || ranges_overlap(pool, (Range){PROXY_ADDRESS, 32}))
        return error_set(error, EINVAL,
                         "write a range of unicast addresses from /12 to /30; each sandbox takes four");
    return 0;
}

static int check_destinations(const char *text, bool ranges_only, Error *error) {
    ON_EXIT(buffer_done) Buffer list = {0};

    int r = destinations_parse(text, &list, error);
    if (r < 0)
        return r;
    if (buffer_size(&list) == 0 && !strcasestr(text, PRESET_NONE))
        return error_set(error, EINVAL, "it lists nothing");
    if (!ranges_only)
        return 0;
    DESTINATION_EACH (each, &list)
        if (each->kind != DESTINATION_RANGE || destination_has_port(each))
            return error_set(error, EINVAL, "%s: write addresses and ranges alone, with no name or port",
                             format_destination(each).text);
    return 0;
}

static int check_grants(const char *text, Error *error) {
    auto_strv char **names = NULL;

    int r = grants_parse(text, &names, error);
    if (r < 0)
        return r;
    if (!names)
        return error_set(error, EINVAL, "it lists nothing");
    return 0;
}

/* The text goes into a unit file, where a backslash or a percent sign would have a meaning. */
static int check_calendar(const char *text, Error *error) {
    size_t length = strlen(text);

    if (length > CALENDAR_LENGTH_MAX || strspn(text, CALENDAR_ALPHABET) != length)
        return error_set(error, EINVAL,
                         "not a calendar expression; write one such as daily or Mon *-*-* 06:00");
    return 0;
}

bool settings_pool_follows_demand(const Settings *settings) {
    return strcasecmp(settings->of[KEY_POOL].text, "auto") == 0;
}

static int parse_pool_size(const KeyInfo *info, const char *text, uint64_t *ret, Error *error) {
    KeyInfo count = *info;

    if (strcasecmp(text, "auto") == 0) {
        *ret = 0;
        return 0;
    }
    count.type = TYPE_COUNT;
    int r = parse_number(&count, text, ret, error);
    if (r == -EINVAL)
        return error_set(error, r, "write auto, or a number of sandboxes");
    return r;
}

static int parse_single_value(const KeyInfo *info, char *text, uint64_t *ret_number, Error *error) {
    uint32_t first_uid, last_uid;

    switch (info->type) {
    case TYPE_NAME:
        if (!name_valid(text))
            return error_set(error, EINVAL, "not a name; " NAME_RULE);
        return 0;
    case TYPE_SNAPSHOT:
        if (!name_valid(text) && !loan_parse(text, &(Loan){0}))
            return error_set(error, EINVAL, "not a name; " NAME_RULE);
        return 0;
    case TYPE_IMAGE:
        if (!image_name_valid(text))
            return error_set(error, EINVAL, "not a name; " IMAGE_NAME_RULE);
        return 0;
    case TYPE_CHOICE:
        return parse_choice(info, text, error);
    case TYPE_BOOLEAN:
        return parse_flag(text, ret_number, error);
    case TYPE_HOST_PATH:
    case TYPE_GUEST_PATH:
        return check_path(text, info->type == TYPE_HOST_PATH, error);
    case TYPE_UID_RANGE:
        return parse_uid_range(text, &first_uid, &last_uid, error);
    case TYPE_ADDRESS_POOL:
        return check_address_pool(text, error);
    case TYPE_POOL_SIZE:
        return parse_pool_size(info, text, ret_number, error);
    case TYPE_PREVIEW_URL:
        return preview_base_parse(text, &(PreviewBase){0}, error);
    case TYPE_DATABASE:
        /* libpq checks the connection string when it connects. */
        return 0;
    case TYPE_DESTINATIONS:
    case TYPE_RANGES:
        return check_destinations(text, info->type == TYPE_RANGES, error);
    case TYPE_GRANTS:
        return check_grants(text, error);
    case TYPE_PORTS:
        return parse_published_ports(text, &(PortMappings){0}, error);
    case TYPE_PORT_BOUNDS:
        return publish_bounds_check(text, error);
    case TYPE_VOLUMES:
        return volume_mounts_parse(text, &(VolumeMounts){0}, error);
    case TYPE_TEMPLATE_MAP:
        return template_map_check(text, error);
    case TYPE_CALENDAR:
        return check_calendar(text, error);
    default:
        return parse_number(info, text, ret_number, error);
    }
}

static int add_file(const char *text, char ***list, Error *error) {
    /* As in systemd, a leading dash marks a file that may be missing. */
    int r = check_path(text_after(text, "-") ?: text, true, error);
    if (r < 0)
        return r;
    if (strv_add(list, text) < 0)
        return error_oom(error);
    return 0;
}

static int add_labels(char *const *words, char ***list, Error *error) {
    auto_json json_t *labels = NULL;

    STRV_EACH (word, words) {
        if (!strchr(*word, '='))
            return error_set(error, EINVAL,
                             "write KEY=VALUE, and quote one with spaces as \"KEY=two words\"");
        if (strv_add(list, *word) < 0)
            return error_oom(error);
    }
    return labels_set_all(&labels, *list, error);
}

/* A command replaces the list. Every other type adds to it. */
static int parse_list(const KeyInfo *info, const char *text, char ***list, Error *error) {
    auto_strv char **words = NULL;

    if (info->type == TYPE_FILES)
        return add_file(text, list, error);
    int r = parse_words(text, &words, error);
    if (r < 0)
        return r;

    if (info->type == TYPE_ASSIGNMENTS) {
        r = environment_merge(list, words, error);
        if (r == -EINVAL)
            return error_set(error, r, "write KEY=VALUE, and quote one with spaces as \"KEY=two words\"");
        return r;
    }
    if (info->type == TYPE_LABELS)
        return add_labels(words, list, error);
    if (info->type == TYPE_SECRETS) {
        STRV_EACH (word, words)
            if (strv_add(list, *word) < 0)
                return error_oom(error);
        return 0;
    }
    strv_clear(list);
    *list = TAKE(words);
    return 0;
}

/* Replaces *text with `earlier` followed by *text. */
static int accumulate(const KeyInfo *info, const char *earlier, char **text, Error *error) {
    if (earlier) {
        char *joined = text_format("%s %s", earlier, *text);
        if (!joined)
            return error_oom(error);
        free(*text);
        *text = joined;
    }
    if (strlen(*text) > info->max)
        return error_set(error, E2BIG, "the list is longer than the limit of %s",
                         format_size(info->max).text);
    return 0;
}

static int set_single_value(Setting *setting, Key key, const char *text, const char *origin, Error *error) {
    auto_free char *value = conf_unquote(text);
    uint64_t number = 0;

    if (!value)
        return error_oom(error);
    int r = parse_single_value(key_info(key), value, &number, error);
    if (r < 0) {
        if (strstr(text, " #") || strstr(text, " ;"))
            error_set(error, r, "a comment needs a line of its own");
        return setting_blame_value(key, value, origin, r, error);
    }
    if (key_accumulates(key)) {
        r = accumulate(key_info(key), setting->text, &value, error);
        if (r < 0)
            return setting_blame_value(key, value, origin, r, error);
    }
    free(setting->text);
    setting->text = TAKE(value);
    setting->number = number;
    return 0;
}

static int set_list(Setting *setting, Key key, const char *text, const char *origin, Error *error) {
    int r = parse_list(key_info(key), text, &setting->list, error);

    /* A list may hold secrets, so the error does not repeat it. */
    if (r < 0)
        return setting_blame_value(key, NULL, origin, r, error);
    return 0;
}

int settings_set(Settings *settings, Key key, const char *text, const char *origin, Error *error) {
    Setting *setting = &settings->of[key];
    auto_free char *origin_copy = NULL;
    int r;

    if (text[0] == '\0') {
        const char *fallback = key_info(key)->fallback;
        setting_done(setting);
        if (!fallback)
            return 0;
        return settings_set(settings, key, fallback, NULL, error);
    }
    if (origin) {
        origin_copy = strdup(origin);
        if (!origin_copy)
            return error_oom(error);
    }

    if (key_is_list(key))
        r = set_list(setting, key, text, origin, error);
    else
        r = set_single_value(setting, key, text, origin, error);
    if (r < 0)
        return r;
    free(setting->origin);
    setting->origin = TAKE(origin_copy);
    setting->asked = origin != NULL;
    return 0;
}

int settings_init(Settings *settings, Error *error) {
    *settings = (Settings){0};
    for (Key key = 0; key < KEY_COUNT; key++) {
        int r = settings_set(settings, key, "", NULL, error);
        if (r < 0)
            return r;
    }
    return 0;
}
