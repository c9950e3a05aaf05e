#include "planner-built-image.h"

#include "file.h"
#include "network.h"
#include "paths.h"
#include "planner-image.h"
#include "rollback-fit.h"
#include "saved-guest.h"
#include "shape.h"
#include "snapshot-store.h"
#include "storage.h"

/* Templates serve every user, and so does the default in sbx.conf. They never get one user's
 * image in place of the host's. */
static bool may_be_built(const Spec *spec) {
    if (job_is_template(spec->slot.name))
        return false;
    return spec->settings.of[KEY_IMAGE].asked;
}

static int blame_image(const Spec *spec, int code, Error *error) {
    settings_blame(&spec->settings, KEY_IMAGE, code, error);
    snprintf(error->reason, sizeof error->reason, "bad_image");
    return code;
}

int plan_built_image(Spec *spec, PlannedImage *ret, json_t *answer, Error *error) {
    const char *name = spec->settings.of[KEY_IMAGE].text;
    uid_t owner = spec->slot.owner;
    ImageName lent;

    if (!may_be_built(spec))
        return 0;
    ret->is_lent = uid_is_api(owner) && built_image_parse_lent_name(name, &lent, &owner);
    auto_close int image = built_image_find_of_user(owner, ret->is_lent ? lent.text : name, &ret->id);
    if (image == -ENOENT && name_valid(name) && !built_image_has_id(name))
        return 0;
    if (image == -ENOENT)
        return blame_image(spec, built_image_missing(name, error), error);
    if (image < 0)
        return error_system(error, image, "cannot open the image %s", name);

    int r = built_image_read(image, &ret->config, error);
    if (r < 0)
        return blame_image(spec, r, error);
    r = built_image_apply_sizes(ret->config.manifest, &spec->settings, error);
    if (r < 0)
        return r;
    r = plan_any_kernel(spec, answer, error);
    if (r < 0)
        return r;

    json_t *members =
        json_pack("{s:s,s:I}", "built_image", ret->id.text, "built_image_owner", (json_int_t)owner);
    if (json_object_update_new(answer, members) < 0)
        return error_oom(error);
    spec->boots_built_image = true;
    return 1;
}

int plan_built_image_user(const Spec *spec, const PlannedImage *image, uid_t *ret_uid, gid_t *ret_gid,
                          Error *error) {
    Spec with_accounts = *spec;

    with_accounts.image = image->config;
    if (spec->settings.of[KEY_USER].asked)
        return spec_find_user(&with_accounts, ret_uid, ret_gid, error);

    const char *user = json_get_text(image->config.manifest, "user", "0");
    int r = image_find_user(&image->config, user, ret_uid, ret_gid);
    if (r < 0)
        return blame_image(spec, error_set(error, r, "the image's own user is not among its accounts"),
                           error);
    return 0;
}

static bool has_changed_since(const char *path, const json_t *record) {
    struct stat st;

    if (stat(path, &st) < 0)
        return true;
    usec_t changed = (usec_t)st.st_ctim.tv_sec * SECOND + (usec_t)st.st_ctim.tv_nsec / 1000;
    return changed > json_get_number(record, "created_usec", 0);
}

/* The guest was started by the image's id, and the job may name the image in any way. */
static bool has_same_shape(const json_t *machine, const json_t *record) {
    const json_t *saved = json_object_get(json_object_get(record, "machine"), "settings");
    auto_json json_t *wanted = json_deep_copy(machine);

    json_object_set(json_object_get(wanted, "settings"), key_name(KEY_IMAGE),
                    json_object_get(saved, key_name(KEY_IMAGE)));
    return rollback_check_fit(wanted, record, /* disks_only= */ false, &(Error){0}) >= 0;
}

/* A sandbox from an image must have this host's current kernel and agent, as one from a template does. */
static int check_up_to_date(const Spec *spec, const json_t *machine, const json_t *record, Error *error) {
    if (has_changed_since(SBX_GUEST_PROGRAMS, record))
        return error_set(error, ESTALE, "sbx has been upgraded since it was saved");
    if (has_changed_since(spec->image.path, record))
        return error_set(error, ESTALE, "the guests' kernel has been replaced since it was saved");
    return shape_check_resumable(json_object_get(record, "machine"), machine, error);
}

static bool open_guest(const Spec *spec, const char *name, SavedGuest *saved) {
    saved->dir = dir_open(AT_FDCWD, snapshot_path(spec->slot.owner, name, SNAPSHOT_NAMED).text);
    if (saved->dir < 0 || snapshot_read(saved->dir, &saved->record, &(Error){0}) < 0)
        return false;
    if (snapshot_is_disks_only(saved->dir) || json_get_flag(saved->record, "imported"))
        return false;
    return json_get_number(saved->record, "uses", 0) < saved_guest_uses_max(spec, saved);
}

int plan_started_guest(Spec *spec, const PlannedImage *image, const json_t *machine, json_t **ret_record,
                       json_t *answer, Error *error) {
    ImageName name = built_image_guest_name(image->id.text, network_wanted(&spec->settings));
    ON_EXIT(saved_guest_done) SavedGuest saved = SAVED_GUEST_NONE;
    const Setting *of = spec->settings.of;
    Error why = {0};

    if (of[KEY_COLD].number || of[KEY_WORKSPACE].text || spec->volumes || image->is_lent)
        return 0;
    if (!open_guest(spec, name.text, &saved) || !has_same_shape(machine, saved.record))
        return 0;
    if (check_up_to_date(spec, machine, saved.record, &why) < 0) {
        json_t *warning = json_sprintf("The image boots, because its started guest is out of date: %s. "
                                       "sbxctl image warm %s saves a new one.",
                                       why.message, of[KEY_IMAGE].text);
        return json_object_set_new(answer, "warning", warning) < 0 ? error_oom(error) : 0;
    }

    int r = settings_set(&spec->settings, KEY_FROM, name.text, "the image", error);
    if (r < 0)
        return r;
    spec->start_kind = START_SNAPSHOT;
    spec->boots_built_image = false;
    snprintf(spec->parent, sizeof spec->parent, "%s", name.text);
    *ret_record = TAKE(saved.record);
    return 0;
}
