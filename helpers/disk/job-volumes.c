#include "job-volumes.h"

#include "file.h"
#include "job-files.h"
#include "paths.h"
#include "planner-volumes.h"
#include "reader.h"
#include "storage.h"
#include "volume.h"

int job_volumes_take(const Spec *spec, const SavedGuest *saved, Error *error) {
    auto_json json_t *answer = NULL;

    if (!spec->volumes || job_is_template(spec->slot.name))
        return 0;
    auto_close int lock = slot_lock();
    if (lock < 0)
        return error_system(error, lock, "cannot lock " SBX_ADMISSION_LOCK);
    int r = reader_call(volumes_admit, &(VolumeAdmission){spec, saved->path.text}, &answer, error);
    if (r < 0)
        return r;
    auto_json json_t *file = json_pack("{s:O}", MACHINE_VOLUMES, spec->volumes);
    r = job_write_file(spec->slot.name, JOB_VOLUMES, 0644, file);
    return r < 0 ? error_system(error, r, "cannot write to " SBX_JOBS_DIR) : 0;
}

/* The planner must not be able to choose a file. Only the API's user, who runs other users' tasks, may name
 * another owner. */
static bool may_have(const Spec *spec, const json_t *attachment) {
    if (!name_valid(json_get_text(attachment, "name", "")))
        return false;
    return json_get_number(attachment, "owner", UINT32_MAX) == spec->slot.owner ||
           uid_is_api(spec->slot.owner);
}

static int provide(const Spec *spec, const SavedGuest *saved, const json_t *attachment, const char *drive) {
    uint64_t size = json_get_number(attachment, "size_bytes", 0);
    bool is_private = json_get_flag(attachment, "private");
    bool is_saved_copy = is_private && spec->has_saved_volumes;
    JobPath disk = attachment_path(attachment, VOLUME_DISK);

    if (job_is_template(spec->slot.name)) {
        auto_close int placeholder = job_file_create(spec, drive, size);
        return MIN(placeholder, 0);
    }
    if (attachment_is_linked(attachment))
        return saved_guest_link(saved, drive, job_path(SBX_JAILS_DIR, spec->slot.name, drive).text);
    if (!is_saved_copy && !may_have(spec, attachment))
        return -EPERM;
    if (!is_private)
        return posix_result(symlink(disk.text, job_path(SBX_JAILS_DIR, spec->slot.name, drive).text));

    auto_close int from = openat(saved->dir, is_saved_copy ? drive : disk.text, O_RDONLY | O_CLOEXEC);
    if (from < 0)
        return -errno;
    auto_close int copy = job_file_create(spec, drive, size);
    if (copy < 0)
        return copy;
    return file_copy_range(from, 0, size, copy, 0);
}

int job_volumes_provide(const Spec *spec, const SavedGuest *saved, Error *error) {
    for (size_t i = 0; i < json_array_size(spec->volumes); i++) {
        int r = provide(spec, saved, json_array_get(spec->volumes, i), volume_drive_name(i).text);
        if (r < 0)
            return error_system(error, r, "cannot give the sandbox one of its volumes");
    }
    return 0;
}
