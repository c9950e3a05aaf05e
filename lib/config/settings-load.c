/* Where settings come from: sbx.conf, a job file or a caller's request. The host's ceilings apply to them
 * all. */
#include "conf.h"
#include "key-table.h"
#include "paths.h"
#include "text.h"

/* An unknown key that is within this many edits of a known one is taken for a typing mistake. */
#define SUGGESTION_DISTANCE_MAX 2

typedef struct Load {
    Settings *settings;
    bool is_job_file;
    KeyGroup groups;
} Load;

static const struct {
    Key limited, ceiling;
} ceilings[] = {
    {KEY_VCPUS, KEY_MAX_VCPUS},         {KEY_MEMORY, KEY_MAX_MEMORY},
    {KEY_DISK, KEY_MAX_DISK},           {KEY_DISK_BANDWIDTH, KEY_MAX_DISK_BANDWIDTH},
    {KEY_DISK_IOPS, KEY_MAX_DISK_IOPS}, {KEY_NETWORK_BANDWIDTH, KEY_MAX_NETWORK_BANDWIDTH},
    {KEY_TIMEOUT, KEY_MAX_TIMEOUT},     {KEY_TTL, KEY_MAX_TTL},
    {KEY_SLEEP_TTL, KEY_MAX_SLEEP_TTL},
};

static int unknown_key(const char *name, Error *error) {
    Key nearest = 0;

    for (Key key = 1; key < KEY_COUNT; key++)
        if (conf_word_distance(name, key_name(key)) < conf_word_distance(name, key_name(nearest)))
            nearest = key;
    if (str_equal(name, "ExecStart") || str_equal(name, "Command"))
        nearest = KEY_EXEC;
    else if (conf_word_distance(name, key_name(nearest)) > SUGGESTION_DISTANCE_MAX)
        return error_set(error, EINVAL, "unknown key %.64s=; sbx.job(5) and sbx.conf(5) list the keys", name);
    return error_set(error, EINVAL, "unknown key %.64s=; did you mean %s=?", name, key_name(nearest));
}

/* A job's own list, such as Allow=, replaces the host's default list. It does not add to it. */
static void forget_default_list(Settings *settings, Key key) {
    if (key_accumulates(key) && !settings->of[key].asked)
        setting_done(&settings->of[key]);
}

/* Checks that the key stands in the right file and section. */
static int check_place(const ConfEntry *entry, Key key, bool is_job_file, Error *error) {
    const char *section = key_scope(key) == SCOPE_HOST ? "Host" : "Sandbox";

    if (is_job_file && (key_scope(key) & SCOPE_HOST))
        return error_set(error, EINVAL, "%s= belongs in [Host] of " SBX_HOST_CONF, entry->key);
    if (!is_job_file && (key_scope(key) & SCOPE_JOB))
        return error_set(error, EINVAL, "%s= belongs in a job file, " SBX_JOB_CONF_DIR "/NAME.conf",
                         entry->key);
    if (entry->section[0] == '\0')
        return error_set(error, EINVAL, "%s= needs a line [%s] above it", entry->key, section);
    if (!str_equal(entry->section, section))
        return error_set(error, EINVAL, "%s= belongs under [%s], not [%s]", entry->key, section,
                         entry->section);
    return 0;
}

static bool was_set_in_file(const Setting *setting, const char *path) {
    if (!setting->origin)
        return false;
    const char *rest = text_after(setting->origin, path);
    return rest && rest[0] == ':';
}

static int load_entry(const ConfEntry *entry, void *userdata, Error *error) {
    const Load *load = userdata;
    Key key = key_find(entry->key);

    if (key == KEY_COUNT)
        return unknown_key(entry->key, error);
    int r = check_place(entry, key, load->is_job_file, error);
    if (r < 0)
        return r;
    KeyGroup group = key_info(key)->group ?: KEYS_SANDBOXES;
    if (!(load->groups & group))
        return 0;

    Setting *setting = &load->settings->of[key];
    if (key == KEY_EXEC && entry->value[0] && was_set_in_file(setting, entry->path))
        return error_set(error, EINVAL,
                         "a job has one Exec=; join the commands, as in sh -c 'first && second'");
    auto_free char *origin = text_format("%s:%u", entry->path, entry->line);
    if (!origin)
        return error_oom(error);

    if (load->is_job_file)
        forget_default_list(load->settings, key);
    r = settings_set(load->settings, key, entry->value, origin, error);
    /* What sbx.conf sets is only a default: no job has asked for it. */
    if (!load->is_job_file)
        setting->asked = false;
    return r;
}

int settings_load_host(Settings *settings, KeyGroup groups, Error *error) {
    int r = settings_init(settings, error);
    if (r < 0)
        return r;
    return conf_parse(SBX_HOST_CONF, load_entry, &(Load){.settings = settings, .groups = groups}, error);
}

int settings_load_job(Settings *settings, const char *path, Error *error) {
    Load load = {.settings = settings, .is_job_file = true, .groups = KEYS_ALL};
    return conf_parse(path, load_entry, &load, error);
}

static int refuse_key(const char *name, Error *error) {
    return error_set(error, EINVAL, "%.64s= cannot be set by this request", name);
}

static int apply_requested(Settings *settings, const char *name, const json_t *value, Scope scope,
                           Error *error) {
    auto_free char *text = NULL;
    char origin[32];

    Key key = key_find(name);
    if (key == KEY_COUNT || !(key_scope(key) & scope))
        return refuse_key(name, error);
    if (json_to_bytes(value, &text) < 0)
        return refuse_key(name, error);
    /* An empty value would undo the admin's default. */
    if (text[0] == '\0')
        return refuse_key(name, error);

    snprintf(origin, sizeof origin, "--%s", key_option(key));
    forget_default_list(settings, key);
    return settings_set(settings, key, text, origin, error);
}

int settings_apply_request(Settings *settings, const json_t *request, Scope scope, Error *error) {
    const char *name;
    json_t *value;

    if (request && !json_is_object(request))
        return error_set(error, EINVAL, "the request's settings are malformed");
    json_object_foreach ((json_t *)request, name, value) {
        int r = apply_requested(settings, name, value, scope, error);
        if (r < 0)
            return r;
    }
    return 0;
}

int settings_apply_ceilings(Settings *settings, Error *error) {
    for (size_t i = 0; i < COUNT_OF(ceilings); i++) {
        Setting *wanted = &settings->of[ceilings[i].limited];
        const Setting *ceiling = &settings->of[ceilings[i].ceiling];

        if (wanted->number > ceiling->number && wanted->asked) {
            error_set(error, ERANGE, "above this host's ceiling; ask for less, or raise %s=%s in %s",
                      key_name(ceilings[i].ceiling), ceiling->text, ceiling->origin ?: SBX_HOST_CONF);
            settings_blame(settings, ceilings[i].limited, ERANGE, error);
            return error_reason(error, ERANGE, "over_limit");
        }
        wanted->number = MIN(wanted->number, ceiling->number);
    }
    return 0;
}
