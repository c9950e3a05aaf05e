/* Works out what a change to a running sandbox's network leads to. */
#include "network-change.h"

#include "network.h"

static const char *text_of(const json_t *network, Key key) {
    return json_get_text(network, key_name(key), NULL);
}

static bool replaces_allowed(const json_t *change) {
    return text_of(change, KEY_NETWORK) || text_of(change, KEY_ALLOW);
}

static int check_members(const json_t *change, Error *error) {
    static const Key keys[] = {KEY_NETWORK, KEY_ALLOW, KEY_DENY};
    size_t known = 0;

    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (text_of(change, keys[i]))
            known++;
    if (change && (!json_is_object(change) || json_object_size(change) != known))
        return error_set(error, EINVAL, "a change to a network takes only Network=, Allow= and Deny=");
    return 0;
}

/* Each value adds to a list, so the key is cleared first. */
static int replace(Settings *settings, Key key, const char *text, Error *error) {
    char origin[32];

    snprintf(origin, sizeof origin, "--%s", key_option(key));
    int r = settings_set(settings, key, "", NULL, error);
    if (r < 0 || !text)
        return r;
    return settings_set(settings, key, text, origin, error);
}

static int set_keys(const json_t *allowed, const json_t *denied, Settings *settings, Error *error) {
    int r = replace(settings, KEY_NETWORK, text_of(allowed, KEY_NETWORK), error);
    if (r < 0)
        return r;
    r = replace(settings, KEY_ALLOW, text_of(allowed, KEY_ALLOW), error);
    if (r < 0)
        return r;
    r = replace(settings, KEY_DENY, text_of(denied, KEY_DENY), error);
    if (r < 0)
        return r;
    r = network_reconcile(settings, error);
    if (r < 0 || network_wanted(settings))
        return r;
    return replace(settings, KEY_NETWORK, "listed", error);
}

static int apply(const json_t *current, const json_t *change, Settings *settings, Error *error) {
    const json_t *allowed = replaces_allowed(change) ? change : current;
    const json_t *denied = text_of(change, KEY_DENY) ? change : current;

    int r = check_members(change, error);
    if (r < 0)
        return r;
    r = set_keys(allowed, denied, settings, error);
    if (r < 0)
        return r;
    if (!str_equal(text_of(current, KEY_NETWORK) ?: "none", "none"))
        return 0;

    Key blamed = settings->of[KEY_ALLOW].text ? KEY_ALLOW : KEY_NETWORK;
    if (blamed == KEY_NETWORK && !str_equal(settings->of[KEY_NETWORK].text, "public"))
        return replace(settings, KEY_NETWORK, "none", error);
    error_set(error, EINVAL, "the sandbox was started with no network device, and cannot be given one");
    return settings_blame(settings, blamed, EINVAL, error);
}

int network_change_apply(const json_t *current, const json_t *change, Settings *settings, Error *error) {
    int r = apply(current, change, settings, error);
    if (r < 0)
        return error_reason(error, r, "bad_request");
    return 0;
}

bool network_change_may_widen(const json_t *current, const json_t *change) {
    ON_EXIT(buffer_done) Buffer before = {0}, after = {0};

    if (replaces_allowed(change))
        return true;
    if (!text_of(change, KEY_DENY))
        return false;
    if (destinations_parse(text_of(current, KEY_DENY), &before, &(Error){0}) < 0)
        return true;
    if (destinations_parse(text_of(change, KEY_DENY), &after, &(Error){0}) < 0)
        return true;
    DESTINATION_EACH (entry, &before)
        if (!destinations_cover(&after, entry))
            return true;
    return false;
}
