#include "spec.h"

#include "file.h"
#include "journal.h"
#include "paths.h"

const char *start_kind_name(StartKind kind) {
    static const char *const names[] = {
        [START_COLD] = "cold", [START_TEMPLATE] = "template", [START_SNAPSHOT] = "snapshot",
        [START_FORK] = "fork", [START_PAUSED] = "paused",
    };
    return names[kind];
}

void spec_done(Spec *spec) {
    settings_done(&spec->settings);
    image_done(&spec->image);
    json_decref(TAKE(spec->volumes));
}

json_t *spec_to_json(const Spec *spec) {
    return json_pack("{s:o,s:s,s:O?,s:s,s:b,s:b,s:b,s:b,s:i,s:s,s:I,s:b,s:b,s:b,s:I,s:O*,s:b}", "settings",
                     settings_to_json(&spec->settings), "image_path", spec->image.path ?: "", "manifest",
                     spec->image.manifest, "vmm", spec->vmm->name, "launched", spec->launched,
                     "lacks_balloon", spec->lacks_balloon, "has_job_file", spec->has_job_file, "has_secrets",
                     spec->has_secrets, "source", spec->start_kind, "parent", spec->parent, "ordinal",
                     (json_int_t)spec->ordinal, "has_unmasked_cpu", spec->has_unmasked_cpu, "disks_only",
                     spec->disks_only, "boots_built_image", spec->boots_built_image, "relay_gid",
                     (json_int_t)spec->relay_gid, "volumes", spec->volumes, "has_saved_volumes",
                     spec->has_saved_volumes);
}

int spec_from_json(const json_t *json, Spec *ret) {
    int r = settings_from_json(&ret->settings, json_object_get(json, "settings"));
    if (r < 0)
        return r;
    r = json_to_bytes(json_object_get(json, "image_path"), &ret->image.path);
    if (r < 0)
        return r;
    ret->image.manifest = json_incref(json_object_get(json, "manifest"));
    ret->vmm = vmm_by_name(json_get_text(json, "vmm", ""));
    ret->launched = json_get_flag(json, "launched");
    ret->has_job_file = json_get_flag(json, "has_job_file");
    ret->has_secrets = json_get_flag(json, "has_secrets");
    ret->has_unmasked_cpu = json_get_flag(json, "has_unmasked_cpu");
    ret->lacks_balloon = json_get_flag(json, "lacks_balloon");
    ret->disks_only = json_get_flag(json, "disks_only");
    ret->boots_built_image = json_get_flag(json, "boots_built_image");
    ret->start_kind = (StartKind)json_get_number(json, "source", START_COLD);
    ret->ordinal = json_get_number(json, "ordinal", 0);
    ret->relay_gid = (gid_t)json_get_number(json, "relay_gid", 0);
    ret->volumes = json_incref(json_object_get(json, "volumes"));
    ret->has_saved_volumes = json_get_flag(json, "has_saved_volumes");
    snprintf(ret->parent, sizeof ret->parent, "%s", json_get_text(json, "parent", ""));
    return ret->vmm ? 0 : -EBADMSG;
}

int spec_read(const char *name, Spec *ret) {
    auto_json json_t *json = NULL;

    int r = slot_read(name, &ret->slot);
    if (r < 0)
        return r;
    r = job_read_file(name, JOB_SPEC, &json);
    if (r < 0)
        return r;
    return spec_from_json(json, ret);
}

int spec_take(const char *name, Spec *ret) {
    int r = spec_read(name, ret);

    if (r >= 0 && !job_is_template(name))
        (void)unlink(job_path(SBX_JOBS_DIR, name, JOB_SPEC).text);
    return r;
}

void job_refuse(const char *name, int run, const Error *error) {
    Outcome outcome = outcome_failed(error);
    auto_json json_t *json = outcome_to_json(&outcome, json_object());
    Fields fields = {0};

    if (run >= 0)
        (void)json_write_file(run, RUN_REFUSAL, 0644, json);
    journal_add_outcome(&fields, &outcome);
    journal_log(EVENT_REFUSED, LOG_ERR, &fields, "%s", error->message);
    /* The teardown needs a copy in RAM, because a full disk may be the reason for the refusal. */
    int r = job_write_file(name, JOB_REFUSED, 0600, json);
    if (r < 0)
        say("cannot mark the job as refused: %s", strerror(-r));
}

int spec_find_user(const Spec *spec, uid_t *ret_uid, gid_t *ret_gid, Error *error) {
    int r = image_find_user(&spec->image, spec->settings.of[KEY_USER].text, ret_uid, ret_gid);
    if (r >= 0)
        return 0;
    error_set(error, r, "the image %s has no such user; use user, root or a number",
              spec->settings.of[KEY_IMAGE].text);
    settings_blame(&spec->settings, KEY_USER, r, error);
    return error_reason(error, r, "unknown_user");
}

int job_open_cgroup(const char *name, Error *error) {
    auto_free char *text = NULL;
    JobPath unit = job_unit(name);
    char path[PATH_MAX];

    int r = file_read(AT_FDCWD, "/proc/self/cgroup", 64 * KIB, &text, NULL);
    if (r < 0)
        return error_system(error, r, "cannot read /proc/self/cgroup");

    /* The line for cgroup v2 is "0::PATH". This process may be in a cgroup below the unit's. */
    const char *line = text_after(text, "0::/") ? text : strstr(text, "\n0::/");
    const char *start = line ? strchr(line, '/') : "";
    const char *end = strstr(start, unit.text);
    if (!end)
        return error_set(error, ESRCH, "this must run as part of %s, on a host with cgroup v2", unit.text);

    snprintf(path, sizeof path, "/sys/fs/cgroup%.*s%s", (int)(end - start), start, unit.text);
    int cgroup = dir_open(AT_FDCWD, path);
    if (cgroup < 0)
        return error_system(error, cgroup,
                            "cannot open the unit's cgroup; sbx needs cgroup v2 on /sys/fs/cgroup");
    return cgroup;
}
