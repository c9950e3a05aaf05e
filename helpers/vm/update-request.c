/* Changes the TTL, the idle time and the labels of a sandbox that runs.
 *
 * The network is not changed here, because the supervisor reads a guest's bytes and must not be able to widen
 * it. A client has sbx-launch do that between two of these requests. The first only checks the rest of the
 * update, so that a refusal changes nothing. */
#include "update-request.h"

#include "expiry.h"
#include "format.h"
#include "guest-network.h"
#include "journal.h"
#include "reporting.h"
#include "sandbox-labels.h"
#include "sandbox-spec.h"

static const Key changeable_keys[] = {KEY_TTL, KEY_IDLE};
static bool was_updated[KEY_COUNT];

/* Returns whether the request has that member. A negative number stands for no limit. */
static bool get_time(const json_t *request, const char *member, usec_t *ret) {
    const json_t *value = json_object_get(request, member);

    if (!json_is_integer(value))
        return false;
    *ret = json_integer_value(value) < 0 ? FOREVER : (usec_t)json_integer_value(value);
    return true;
}

static int change_setting(Key key, const char *text, Error *error) {
    int r = sandbox_change_setting(key, text, error);
    if (r < 0)
        return r;
    was_updated[key] = true;
    return 0;
}

static int change_time(Key key, usec_t time, Error *error) {
    char text[32] = "infinity";

    if (time != FOREVER)
        snprintf(text, sizeof text, "%" PRIu64 "us", MAX(time, MSEC));
    return change_setting(key, text, error);
}

static void log_time(const char *field, const char *what, usec_t time) {
    Fields fields = {0};

    fields_add(&fields, field, time == FOREVER ? "infinity" : format_count(time).text);
    journal_log(EVENT_UPDATED, LOG_INFO, &fields, "The %s is now %s.", what, format_time(time).text);
}

/* TTL= is what a clone starts with, and what a sandbox has after a wake. A time of 0 would be of no use to
 * either, so TTL= then keeps its value. It counts as asked for in any case, so that no command outlasts it.
 */
static int change_ttl(usec_t ttl, Error *error) {
    int r = change_time(KEY_TTL, ttl > 0 ? ttl : setting_number(KEY_TTL), error);
    if (r < 0)
        return r;
    expiry_set_ttl(ttl);
    log_time("SBX_TTL_USEC", "time to live", ttl);
    return 0;
}

static int change_idle_time(usec_t idle, Error *error) {
    int r = change_time(KEY_IDLE, idle, error);
    if (r < 0)
        return r;
    log_time("SBX_IDLE_USEC", "idle time", idle);
    return 0;
}

static int change_labels(const json_t *request, Error *error) {
    Fields fields = {0};

    int r = sandbox_labels_apply(request, error);
    if (r < 0)
        return r;
    auto_free char *text = sandbox_labels_text();
    fields_add(&fields, "SBX_LABELS", text ?: "{}");
    journal_log(EVENT_UPDATED, LOG_INFO, &fields, "The labels are now %.500s.", text ?: "{}");
    return 0;
}

static int check(const json_t *request, Error *error) {
    auto_json json_t *labels = NULL;
    usec_t ttl;

    if (get_time(request, "ttl_usec", &ttl)) {
        int r = expiry_check_ttl(ttl, error);
        if (r < 0)
            return r;
    }
    return sandbox_labels_prepare(request, &labels, error);
}

static int apply(const json_t *request, Error *error) {
    usec_t time;
    int r = 0;

    if (json_get_flag(request, "network_changed"))
        r = guest_network_confirm_update(error);
    if (r < 0)
        return r;
    if (json_object_get(request, "labels") || json_object_get(request, "remove_labels"))
        r = change_labels(request, error);
    if (r < 0)
        return r;
    if (get_time(request, "idle_usec", &time))
        r = change_idle_time(time, error);
    if (r < 0)
        return r;
    if (get_time(request, "ttl_usec", &time))
        return change_ttl(time, error);
    return 0;
}

int update_handle_request(Client *client, const json_t *request, Error *error) {
    int r = check(request, error);
    if (r < 0)
        return r;
    if (!json_get_flag(request, "check_only")) {
        r = apply(request, error);
        if (r < 0)
            return r;
    }
    control_reply(client, report_status());
    return 0;
}

void updates_save(json_t *saved) {
    json_t *updated = json_object();

    for (size_t i = 0; i < COUNT_OF(changeable_keys); i++) {
        Key key = changeable_keys[i];
        if (was_updated[key])
            json_object_set_new(updated, key_name(key), json_string(setting_text(key)));
    }
    json_object_set_new(saved, "updated", updated);
}

int updates_restore(const json_t *saved, Error *error) {
    if (sandbox_spec()->start_kind != START_PAUSED)
        return 0;
    for (size_t i = 0; i < COUNT_OF(changeable_keys); i++) {
        Key key = changeable_keys[i];
        const char *text = json_get_text(json_object_get(saved, "updated"), key_name(key), NULL);
        if (!text)
            continue;
        int r = change_setting(key, text, error);
        if (r < 0)
            return r;
    }
    return 0;
}

void updates_done(void) {
    memset(was_updated, 0, sizeof was_updated);
}
