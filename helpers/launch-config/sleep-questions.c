/* sbx-sleep acts on other users' sandboxes, but decides nothing. A sandbox is stored only on the terms that
 * its own supervisor has stated, and removed only once those terms say so. */
#include "sleep-questions.h"

#include "file.h"
#include "format.h"
#include "paths.h"
#include "sleep-terms.h"
#include "snapshot-store.h"
#include "storage-questions.h"
#include "storage.h"

static int check_caller(const json_t *request, Error *error) {
    uid_t caller = (uid_t)json_get_number(request, "caller", UINT32_MAX);

    if (caller == 0 || uid_is_api(caller))
        return 0;
    error_set(error, EPERM, "only sbx-sleep.service may ask for that");
    return error_reason(error, EPERM, "not_allowed");
}

/* Returns the length of the sleep in seconds, or -ENOENT if the request is not about a sandbox that is
 * falling asleep. */
static int64_t read_requested_length(const json_t *request) {
    const char *name = json_get_text(request, "name", "");
    struct stat st;

    if (snapshot_kind_from_name(json_get_text(request, "kind", "")) != SNAPSHOT_PAUSED)
        return -ENOENT;
    if (!name_valid(name) || !slot_is_current(name, json_get_text(request, "invocation", "")))
        return -ENOENT;
    if (lstat(saves_path(name, MARK_SLEEP).text, &st) < 0)
        return -ENOENT;
    return st.st_size;
}

int answer_sleep(const json_t *request, json_t *answer, Error *error) {
    ON_EXIT(settings_done) Settings host = {0};
    struct stat st;

    int r = check_caller(request, error);
    if (r < 0)
        return r;
    int64_t seconds = read_requested_length(request);
    if (seconds < 0) {
        error_set(error, EPERM, "the sandbox has not asked to be paused");
        return error_reason(error, EPERM, "not_allowed");
    }
    r = settings_load_host(&host, KEYS_SANDBOXES, error);
    if (r < 0)
        return r;

    /* The ceiling may have been lowered since the sandbox started, and a guest may control its supervisor. */
    usec_t length = MIN((uint64_t)seconds, host.of[KEY_MAX_SLEEP_TTL].number / SECOND) * SECOND;
    SleepTerms terms = {
        .until = now(CLOCK_REALTIME) + length,
        .wakes = lstat(saves_path(json_get_text(request, "name", ""), MARK_WAKES).text, &st) == 0,
    };
    if (json_object_update_new(answer, sleep_terms_to_json(&terms)) < 0)
        return error_oom(error);
    return 0;
}

static int name_expired(const char *name, const json_t *info, usec_t until, json_t *answer, Error *error) {
    usec_t slept = until - MIN(until, json_get_number(info, "created_usec", 0));
    char cause[128];

    snprintf(cause, sizeof cause, "it had paused itself, and nothing woke it for %s",
             format_time(roundup(slept, SECOND)).text);
    Outcome outcome = outcome_vanished("sleep_ttl", cause);
    json_t *ending = outcome_to_json(&outcome, json_pack("{s:I}", "ended_usec", (json_int_t)until));
    if (json_object_update_new(answer, json_pack("{s:s,s:o}", "name", name, "ending", ending)) < 0)
        return error_oom(error);
    return 0;
}

int answer_expire(const json_t *request, json_t *answer, Error *error) {
    auto_closedir DIR *names = dir_stream(AT_FDCWD, PAUSED_NAMES);
    usec_t current = now(CLOCK_REALTIME), next = FOREVER;

    int r = check_caller(request, error);
    if (r < 0)
        return r;
    DIR_EACH (entry, names) {
        char name[NAME_LENGTH_MAX + 1];
        auto_json json_t *info = NULL;
        SleepTerms terms;
        Slot slot;

        if (!job_name_from_entry(entry->d_name, JOB_SUFFIX, name))
            continue;
        auto_close int snapshot = paused_open(name, &info);
        if (snapshot < 0 || !sleep_terms_of_snapshot(info, &terms))
            continue;
        /* One that has a unit is being woken or paused, or is awake. A wake that fails leaves it asleep. */
        bool sleeps = slot_read(name, &slot) == -ENOENT && snapshot_has_uses_left(info);
        if (sleeps && terms.until <= current)
            return name_expired(name, info, terms.until, answer, error);
        if (snapshot_has_uses_left(info) || terms.until > current)
            next = MIN(next, terms.until);
    }
    if (next != FOREVER && json_object_set_new(answer, "next_usec", json_integer((json_int_t)next)) < 0)
        return error_oom(error);
    return 0;
}
