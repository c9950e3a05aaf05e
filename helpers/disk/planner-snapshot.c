#include "planner-snapshot.h"

#include "architecture.h"
#include "file.h"
#include "rollback-fit.h"
#include "saved-guest.h"
#include "shape.h"
#include "snapshot-store.h"

/* Puts in front of the error what could not be started. The client words that for a rollback. */
static int blame(const Spec *spec, int code, Error *error) {
    if (spec_is_rollback(spec))
        return code;
    if (spec->start_kind == START_PAUSED)
        return error_prefix(
            error, code, "%s cannot be resumed, though sbxctl snapshot extract --paused copies its files out",
            spec->slot.name);
    if (spec->start_kind == START_FORK)
        return error_prefix(error, code, "the clone cannot start");
    return settings_blame(&spec->settings, KEY_FROM, code, error);
}

/* Ignore the job file's machine settings, Exec= and Workspace= on resume. They applied when the sandbox first
 * started, and the file may have changed since. */
static int forget_first_start(Settings *settings, Error *error) {
    for (Key key = 0; key < KEY_COUNT; key++) {
        if (!(key_scope(key) & SCOPE_SHAPE) && key != KEY_EXEC && key != KEY_WORKSPACE)
            continue;
        int r = settings_set(settings, key, "", NULL, error);
        if (r < 0)
            return r;
    }
    return 0;
}

static int check_no_boot_settings(const Spec *spec, Error *error) {
    const Setting *of = spec->settings.of;
    bool wants_boot = of[KEY_COLD].asked && of[KEY_COLD].number;

    if (!wants_boot && !of[KEY_WORKSPACE].text)
        return 0;
    error_set(error, EINVAL,
              "a snapshot has booted already, and has its workspace; leave out Cold= and Workspace=");
    return blame(spec, EINVAL, error);
}

/* Root takes the use later, and then refuses a start that has lost a race for the last one. */
static int check_uses_left(const Spec *spec, const SavedGuest *saved, Error *error) {
    uint64_t most = saved_guest_uses_max(spec, saved);

    if (json_get_number(saved->record, "uses", 0) < most)
        return 0;
    if (snapshot_has_uses_left(saved->record))
        error_set(error, EMLINK, "it has had the %" PRIu64 " use%s that this host's MaxForks= allows", most,
                  most == 1 ? "" : "s");
    else
        error_set(error, EMLINK, "it was made for one use, and has had it");
    return error_reason(error, EMLINK, "spent");
}

/* Opens a snapshot as the one that the guest comes from. */
static int open_guest(Spec *spec, StartKind start_kind, SavedGuest *saved, Error *error) {
    int r = saved_guest_open_snapshot(spec, start_kind, saved, error);
    if (r < 0)
        return blame(spec, r, error);
    r = check_uses_left(spec, saved, error);
    if (r < 0)
        return blame(spec, r, error);

    const json_t *machine = json_object_get(saved->record, "machine");
    spec->disks_only = snapshot_is_disks_only(saved->dir);
    spec->has_unmasked_cpu = !json_get_flag(machine, "cpu_masked") && !spec->disks_only;
    spec->lacks_balloon = !json_get_flag(machine, "balloon") && !spec->disks_only;
    return 0;
}

int plan_snapshot(Spec *spec, bool is_fork, json_t **ret_record, Error *error) {
    ON_EXIT(saved_guest_done) SavedGuest saved = SAVED_GUEST_NONE;
    int r;

    if (spec->start_kind == START_PAUSED) {
        r = forget_first_start(&spec->settings, error);
        if (r < 0)
            return r;
    } else
        spec->start_kind = is_fork ? START_FORK : START_SNAPSHOT;
    r = check_no_boot_settings(spec, error);
    if (r < 0)
        return r;
    r = open_guest(spec, spec->start_kind, &saved, error);
    if (r < 0)
        return r;

    if (spec->start_kind == START_SNAPSHOT)
        snprintf(spec->parent, sizeof spec->parent, "%s", spec->settings.of[KEY_FROM].text);
    if (spec->start_kind == START_FORK)
        snprintf(spec->parent, sizeof spec->parent, "%s", json_get_text(saved.record, "sandbox", ""));
    r = shape_adopt(&spec->settings, json_object_get(saved.record, "machine"), error);
    if (r < 0)
        return r;
    *ret_record = TAKE(saved.record);
    return 0;
}

/* Root may roll back another user's sandbox, but only to a snapshot of that user's. If root has one of the
 * same name, it probably means its own, and would lose the sandbox's state to the wrong one. */
static int check_name_is_unambiguous(const Spec *spec, uid_t caller, const char *name, Error *error) {
    struct stat st;

    if (caller == spec->slot.owner || stat(snapshot_path(caller, name, SNAPSHOT_NAMED).text, &st) < 0)
        return 0;
    error_set(error, EPERM, "the snapshot %s is yours, and a sandbox can go back only to one of its owner's",
              name);
    return error_reason(error, EPERM, "not_allowed");
}

int plan_rollback(Spec *spec, const json_t *request, const json_t *pause, json_t **ret_record, Error *error) {
    const char *name = json_get_text(request, "rollback_to", "");
    ON_EXIT(saved_guest_done) SavedGuest target = SAVED_GUEST_NONE;

    int r = snapshot_name_check(name, error);
    if (r < 0)
        return r;
    r = check_name_is_unambiguous(spec, (uid_t)json_get_number(request, "owner", 0), name, error);
    if (r < 0)
        return r;
    r = settings_set(&spec->settings, KEY_FROM, name, "the rollback", error);
    if (r < 0)
        return r;
    r = open_guest(spec, START_SNAPSHOT, &target, error);
    if (r < 0)
        return r;
    r = rollback_check_fit(json_object_get(pause, "machine"), target.record, spec->disks_only, error);
    if (r < 0)
        return r;
    snprintf(spec->parent, sizeof spec->parent, "%s", name);
    *ret_record = TAKE(target.record);
    return 0;
}

/* Saved disks boot on any VMM and CPU, but their programs are for one architecture. */
static int check_fits_host(const Spec *spec, const json_t *saved, const json_t *machine, Error *error) {
    int r = architecture_check(saved, error);
    if (r < 0)
        return error_reason(error, r, "incompatible");
    return spec->disks_only ? 0 : shape_check_resumable(saved, machine, error);
}

int plan_check_resumable(const Spec *spec, const json_t *record, const json_t *machine, Error *error) {
    int r = check_fits_host(spec, json_object_get(record, "machine"), machine, error);
    if (r >= 0)
        return 0;
    if (spec->start_kind == START_SNAPSHOT) {
        Error why = *error;
        error_set(error, r, "%s; sbxctl snapshot extract still copies its files out", why.message);
    }
    return blame(spec, r, error);
}
