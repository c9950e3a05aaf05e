/* Holding settings, and passing them between sbx's own programs. Nothing in this file parses a value. */
#include "settings.h"

#include "key-table.h"
#include "text.h"

void setting_done(Setting *setting) {
    free(setting->text);
    free(setting->origin);
    strv_clear(&setting->list);
    *setting = (Setting){0};
}

void settings_done(Settings *settings) {
    for (Key key = 0; key < KEY_COUNT; key++)
        setting_done(&settings->of[key]);
}

static bool is_option(const char *origin) {
    return origin && origin[0] == '-';
}

int setting_blame_value(Key key, const char *text, const char *origin, int code, Error *error) {
    if (is_option(origin))
        snprintf(error->setting, sizeof error->setting, "%s", key_name(key));
    /* A text that accumulates may have hundreds of entries, and the error already names the bad one. */
    if (key_accumulates(key) && is_option(origin))
        return error_prefix(error, code, "%s", origin);
    if (key_accumulates(key))
        return error_prefix(error, code, "%s=", key_name(key));
    if (is_option(origin))
        return error_prefix(error, code, "%s %.200s", origin, text ?: "");
    return error_prefix(error, code, "%s=%.200s", key_name(key), text ?: "");
}

int settings_blame(const Settings *settings, Key key, int code, Error *error) {
    const Setting *setting = &settings->of[key];

    code = setting_blame_value(key, setting->text, setting->origin, code, error);
    if (!setting->origin || is_option(setting->origin))
        return code;
    return error_prefix(error, code, "%s", setting->origin);
}

json_t *settings_to_request(const Settings *settings, Scope scope) {
    auto_json json_t *request = json_object();

    for (Key key = 0; key < KEY_COUNT; key++) {
        if (!(key_scope(key) & scope) || !settings->of[key].asked)
            continue;
        if (json_object_set_new(request, key_name(key), json_bytes(settings->of[key].text)) < 0)
            return NULL;
    }
    return TAKE(request);
}

json_t *settings_to_json(const Settings *settings) {
    auto_json json_t *json = json_object();

    for (Key key = 0; key < KEY_COUNT; key++) {
        const Setting *s = &settings->of[key];
        json_t *entry = json_pack("{s:o,s:I,s:o,s:o,s:b}", "text", json_bytes(s->text ?: ""), "number",
                                  (json_int_t)s->number, "list", json_from_strv(s->list), "origin",
                                  json_bytes(s->origin ?: ""), "asked", s->asked);
        if (json_object_set_new(json, key_name(key), entry) < 0)
            return NULL;
    }
    return TAKE(json);
}

/* An empty text stands for NULL. */
static int read_optional_text(const json_t *value, char **ret) {
    int r = json_to_bytes(value, ret);
    if (r >= 0 && (*ret)[0] == '\0')
        free(TAKE(*ret));
    return r;
}

int settings_from_json(Settings *settings, const json_t *json) {
    *settings = (Settings){0};
    for (Key key = 0; key < KEY_COUNT; key++) {
        const json_t *entry = json_object_get(json, key_name(key));
        Setting *s = &settings->of[key];

        s->number = json_get_limit(entry, "number", 0);
        s->asked = json_get_flag(entry, "asked");
        int r = read_optional_text(json_object_get(entry, "text"), &s->text);
        if (r < 0)
            return r;
        r = read_optional_text(json_object_get(entry, "origin"), &s->origin);
        if (r < 0)
            return r;
        r = json_to_strv(json_object_get(entry, "list"), &s->list);
        if (r < 0)
            return r;
    }
    return 0;
}
