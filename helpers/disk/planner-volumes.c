#include "planner-volumes.h"

#include <sys/stat.h>

#include "confine.h"
#include "exported-volumes.h"
#include "storage.h"
#include "volume-loan.h"
#include "volume-use.h"

/* This covers the time that a guest has to flush its volumes, and a teardown. */
#define ENDING_USER_TIMEOUT (2 * MINUTE)
#define ENDING_USER_POLL (10 * MSEC)

static int attach(const Spec *spec, const VolumeMount *mount, json_t *attachments, Error *error) {
    uid_t owner = mount->is_lent ? mount->loan.owner : spec->slot.owner;
    auto_json json_t *record = NULL;

    if (mount->is_lent && !uid_is_api(spec->slot.owner))
        return volume_missing(mount->name, error);
    int r = volume_read_of_user(owner, mount->name, &record, error);
    if (r < 0)
        return r;
    if (mount->is_lent && !volume_loan_allows(&mount->loan, record, mount->read_only))
        return volume_missing(mount->name, error);
    json_t *attachment =
        json_pack("{s:s,s:I,s:I,s:I,s:s,s:b,s:b}", "name", mount->name, "owner", (json_int_t)owner,
                  "created_usec", (json_int_t)json_get_number(record, "created_usec", 0), "size_bytes",
                  (json_int_t)json_get_number(record, "size_bytes", 0), "path", mount->path, "read_only",
                  mount->read_only, "private", false);
    if (json_array_append_new(attachments, attachment) < 0)
        return error_oom(error);
    return 0;
}

static int wait_until_free(const Spec *spec, Error *error) {
    usec_t deadline = now(CLOCK_MONOTONIC) + ENDING_USER_TIMEOUT;

    for (;;) {
        int r = attachments_check_free(spec->volumes, spec->slot.name, error);
        if (r != -EAGAIN || now(CLOCK_MONOTONIC) >= deadline)
            return r;
        *error = (Error){0};
        (void)usleep(ENDING_USER_POLL);
    }
}

/* What a killed writer had synced may be only in the journal, and a kernel replays that only on a drive that
 * it can write to. A reader must not get such a drive for the volume itself, so it gets a copy. */
static int copy_unrecovered(json_t *attachments, Error *error) {
    json_t *attachment;
    size_t i;

    json_array_foreach (attachments, i, attachment) {
        if (!json_get_flag(attachment, "read_only") || !attachment_needs_recovery(attachment))
            continue;
        if (json_object_set_new(attachment, "private", json_true()) < 0)
            return error_oom(error);
    }
    return 0;
}

/* A member of the pool takes its volumes only when it is handed out. Until then it has drives that it must
 * not write to, so nothing may run in it that a user has made. */
static int check_member_is_trusted(const Spec *spec, const VolumeMounts *mounts, Error *error) {
    bool has_writable = !mounts->of[mounts->count - 1].read_only;

    if (!has_writable || (!spec->boots_built_image && !spec->disks_only))
        return 0;
    error_set(error, EPERM, "the pool gives a writable volume only to a guest of one of the host's images");
    return error_reason(error, EPERM, "incompatible");
}

static int plan_asked_volumes(Spec *spec, const VolumeMounts *mounts, Error *error) {
    spec->volumes = json_array();
    for (size_t i = 0; i < mounts->count; i++) {
        int r = attach(spec, &mounts->of[i], spec->volumes, error);
        if (r < 0)
            return r;
    }
    if (spec->slot.pooled)
        return check_member_is_trusted(spec, mounts, error);
    int r = wait_until_free(spec, error);
    if (r < 0)
        return r;
    return copy_unrecovered(spec->volumes, error);
}

static int adopt_volumes(Spec *spec, const json_t *saved, uid_t snapshot_owner, Error *error) {
    json_t *attachment;
    size_t i;

    spec->volumes = json_deep_copy(saved);
    spec->has_saved_volumes = true;
    if (!spec->volumes)
        return error_oom(error);
    json_array_foreach (spec->volumes, i, attachment) {
        if (attachment_writes_volume(attachment) && spec->start_kind != START_PAUSED)
            if (json_object_set_new(attachment, "private", json_true()) < 0)
                return error_oom(error);

        /* A saved guest keeps only its own owner's volumes from changing. Root's snapshot of a user's sandbox
         * has another's, and so has a paused task. */
        uid_t owner = (uid_t)json_get_number(attachment, "owner", UINT32_MAX);
        if (owner == snapshot_owner || attachment_is_imported(attachment))
            continue;
        if (!json_get_flag(attachment, "private") || json_get_flag(attachment, "read_only")) {
            error_set(error, EPERM, "the snapshot needs the volume %s, which is another user's",
                      json_get_text(attachment, "name", ""));
            return error_reason(error, EPERM, "no_volume");
        }
    }
    return attachments_check_free(spec->volumes, spec->slot.name, error);
}

int plan_volumes(Spec *spec, const json_t *snapshot, Error *error) {
    const json_t *saved = json_object_get(json_object_get(snapshot, "machine"), MACHINE_VOLUMES);
    const Settings *settings = &spec->settings;
    VolumeMounts mounts;

    /* Release 0.1.0 imported a record with whatever members it had. */
    if (json_get_flag(snapshot, "imported")) {
        int r = imported_volumes_check(json_object_get(snapshot, "machine"), error);
        if (r < 0)
            return r;
    }
    int r = volume_mounts_parse(settings->of[KEY_VOLUME].text, &mounts, error);
    if (r < 0)
        return settings_blame(settings, KEY_VOLUME, r, error);
    /* Saved disks get the volumes that are asked for. With the saved copies, the writes would be lost. */
    if (mounts.count == 0 || (!spec->disks_only && attachments_match_mounts(saved, &mounts))) {
        uid_t snapshot_owner = (uid_t)json_get_number(snapshot, "owner", UINT32_MAX);
        return saved ? adopt_volumes(spec, saved, snapshot_owner, error) : 0;
    }

    if (snapshot && !spec->disks_only) {
        error_set(error, EINVAL,
                  "a saved guest cannot gain or lose a volume; give it to the sandbox before the snapshot is "
                  "made, or make the snapshot with --disks-only");
        error_reason(error, EINVAL, "incompatible");
        return settings_blame(settings, KEY_VOLUME, EINVAL, error);
    }
    return plan_asked_volumes(spec, &mounts, error);
}

int plan_placeholder_volumes(Spec *spec, const char *drives, Error *error) {
    if (drives[0] == '\0')
        return 0;
    spec->volumes = json_array();
    for (const char *drive = drives; *drive; drive++) {
        /* A restored guest keeps the capacity that it saw at boot, so that must be enough for any volume. */
        json_t *placeholder =
            json_pack("{s:b,s:I}", "read_only", *drive == 'r', "size_bytes", (json_int_t)VOLUME_SIZE_MAX);
        if (json_array_append_new(spec->volumes, placeholder) < 0)
            return error_oom(error);
    }
    return 0;
}

uint64_t planned_volumes_growth(const Spec *spec) {
    const json_t *attachment;
    uint64_t growth = 0;
    size_t i;

    if (job_is_template(spec->slot.name))
        return 0;
    json_array_foreach (spec->volumes, i, attachment) {
        uint64_t size = json_get_number(attachment, "size_bytes", 0);
        struct stat st = {0};

        if (!attachment_drive_is_writable(attachment))
            continue;
        if (attachment_writes_volume(attachment))
            (void)stat(attachment_path(attachment, VOLUME_DISK).text, &st);
        growth += size - MIN(size, (uint64_t)st.st_blocks * S_BLKSIZE);
    }
    return growth;
}

int volumes_admit(void *userdata, json_t *answer, Error *error) {
    const VolumeAdmission *admission = userdata;
    const Spec *spec = admission->spec;
    struct stat st;

    assert_unprivileged();
    /* Only the snapshot has kept its read-only volumes from changing until now. */
    if (spec->has_saved_volumes && stat(admission->saved_guest, &st) < 0) {
        error_set(error, ENOENT, "the snapshot was removed while the sandbox was starting");
        return error_reason(error, ENOENT, "no_snapshot");
    }
    if (spec->slot.pooled)
        return 0;
    return attachments_check_ready(spec->volumes, spec->slot.name, error);
}
