#include "volume-questions.h"

#include <sys/stat.h>
#include <sys/statvfs.h>

#include "exported-volumes.h"
#include "file.h"
#include "volume-use.h"

int answer_new_volume(json_t *request, json_t *answer, Error *error) {
    uid_t caller = (uid_t)json_get_number(request, "caller", UINT32_MAX);
    const char *name = json_get_text(request, "snapshot", "");
    uint64_t size = json_get_number(request, "size_bytes", 0);
    char id[VOLUME_ID_LENGTH + 1];
    struct stat st;

    int r = volume_name_check(name, error);
    if (r < 0)
        return r;
    r = volume_size_check(size, error);
    if (r < 0)
        return r;
    if (stat(volume_path(caller, name, "").text, &st) == 0)
        return volume_name_taken(name, error);
    r = text_random(id, sizeof id);
    if (r < 0)
        return error_system(error, r, "cannot make up an id");

    json_t *record =
        json_pack("{s:i,s:s,s:I}", "volume_format", VOLUME_FORMAT, "id", id, "size_bytes", (json_int_t)size);
    if (json_object_set_new(answer, "record", record) < 0)
        return error_oom(error);
    if (json_object_set_new(request, "size", json_integer((json_int_t)size)) < 0)
        return error_oom(error);
    return 0;
}

int answer_remove_volume(const json_t *request, Error *error) {
    uid_t caller = (uid_t)json_get_number(request, "caller", UINT32_MAX);
    uid_t owner = caller == 0 ? (uid_t)json_get_number(request, "owner", 0) : caller;

    int r =
        volume_check_free(owner, json_get_text(request, "snapshot", ""), /* read_only= */ false, "", error);
    /* This service must not wait, so the client asks again. */
    if (r == -EAGAIN)
        snprintf(error->reason, sizeof error->reason, "not_ready");
    return r;
}

int answer_open_volume(const json_t *request, int *ret_disk, Error *error) {
    uid_t caller = (uid_t)json_get_number(request, "caller", UINT32_MAX);
    const char *name = json_get_text(request, "volume", "");
    auto_json json_t *record = NULL;
    struct statvfs mount;

    int r = volume_name_check(name, error);
    if (r < 0)
        return r;
    /* The record is read second, so that a volume which has taken the name meanwhile is noticed. */
    auto_close int disk =
        posix_result(open(volume_path(caller, name, VOLUME_DISK).text, O_RDONLY | O_CLOEXEC));
    r = volume_read_of_user(caller, name, &record, error);
    if (r < 0)
        return r;
    if (!json_equal(json_object_get(record, "created_usec"), json_object_get(request, "created_usec")))
        return volume_replaced(name, error);
    if (disk < 0)
        return error_system(error, disk, "cannot open the volume %s", name);

    /* The disk's mode would let the caller open it again for writing, through /proc/self/fd. A descriptor
     * keeps its mount, so that fails if the mount is read-only, as ProtectSystem= makes this service's. */
    if (fstatvfs(disk, &mount) < 0)
        return error_system(error, errno, "cannot open the volume %s", name);
    if (!(mount.f_flag & ST_RDONLY))
        return error_set(
            error, EPERM,
            "the volume %s cannot be read safely, because ProtectSystem=strict is not in force for "
            "sbx-launch-config.service",
            name);
    *ret_disk = take_fd(&disk);
    return 0;
}

int answer_imported_volumes(json_t *request, json_t *answer, Error *error) {
    const json_t *machine = json_object_get(request, "machine"), *sizes = json_object_get(request, "sizes");
    const json_t *attachments = json_object_get(machine, MACHINE_VOLUMES), *attachment;
    uint64_t writable_size = 0;
    size_t i;

    int r = imported_volumes_check(machine, error);
    if (r < 0)
        return r;
    json_array_foreach (attachments, i, attachment) {
        uint64_t size = json_get_number(attachment, "size_bytes", 0);

        if (json_get_number(sizes, volume_drive_name(i).text, 0) != size) {
            error_set(error, EINVAL, "its %s has a wrong size", volume_drive_name(i).text);
            return error_reason(error, EINVAL, "bad_snapshot");
        }
        if (attachment_drive_is_writable(attachment))
            writable_size += size;
    }

    /* A clone can fill its copies. So they may be no larger than volumes that the caller could make. */
    uint64_t needed = MAX(json_get_number(request, "size", 0), writable_size);
    if (json_object_set_new(request, "size", json_integer((json_int_t)needed)) < 0)
        return error_oom(error);
    if (json_object_set_new(answer, "volume_count", json_integer((json_int_t)json_array_size(attachments))) <
        0)
        return error_oom(error);
    return 0;
}
