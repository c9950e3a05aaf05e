#include "volume.h"

#include "ext4-superblock.h"
#include "file.h"
#include "paths.h"

JobPath volume_path(uid_t owner, const char *name, const char *file) {
    JobPath path;

    snprintf(path.text, sizeof path.text, SBX_SNAPSHOTS_DIR "/%u/%s.%s/%s", owner, name,
             snapshot_kind_name(SNAPSHOT_VOLUME), file);
    return path;
}

JobPath attachment_path(const json_t *attachment, const char *file) {
    uid_t owner = (uid_t)json_get_number(attachment, "owner", UINT32_MAX);

    return volume_path(owner, json_get_text(attachment, "name", ""), file);
}

bool attachment_drive_is_writable(const json_t *attachment) {
    return !json_get_flag(attachment, "read_only") || json_get_flag(attachment, "private");
}

bool attachment_writes_volume(const json_t *attachment) {
    return !json_get_flag(attachment, "read_only") && !json_get_flag(attachment, "private");
}

bool attachment_is_imported(const json_t *attachment) {
    return json_get_flag(attachment, "imported");
}

bool attachment_is_linked(const json_t *attachment) {
    return attachment_is_imported(attachment) && !attachment_drive_is_writable(attachment);
}

bool attachments_match_mounts(const json_t *attachments, const VolumeMounts *mounts) {
    if (mounts->count != json_array_size(attachments))
        return false;
    for (size_t i = 0; i < mounts->count; i++) {
        const json_t *attachment = json_array_get(attachments, i);
        const VolumeMount *mount = &mounts->of[i];

        if (!str_equal(mount->name, json_get_text(attachment, "name", "")))
            return false;
        if (!str_equal(mount->path, json_get_text(attachment, "path", "")))
            return false;
        if (mount->read_only != json_get_flag(attachment, "read_only"))
            return false;
    }
    return true;
}

int volume_name_check(const char *name, Error *error) {
    /* In Volume=, "." would be taken for the current folder of the host. */
    if (name_valid(name) && !str_equal(name, "."))
        return 0;
    error_set(error, EINVAL, "'%.100s' is not a volume's name; " NAME_RULE, name);
    return error_reason(error, EINVAL, "bad_request");
}

int volume_size_check(uint64_t size, Error *error) {
    if (size >= VOLUME_SIZE_MIN && size <= VOLUME_SIZE_MAX && size % MIB == 0)
        return 0;
    error_set(error, ERANGE, "a volume's size must be from %s to %s", format_size(VOLUME_SIZE_MIN).text,
              format_size(VOLUME_SIZE_MAX).text);
    return error_reason(error, ERANGE, "bad_request");
}

int volume_read(int volume, json_t **ret, Error *error) {
    auto_json json_t *record = NULL;

    int r = json_read_file(volume, SNAPSHOT_INFO, &record);
    uint64_t format = json_get_number(record, "volume_format", 0);
    if (r < 0 || format == 0) {
        r = error_system(error, r < 0 ? r : EBADMSG, "its record is damaged");
        return error_reason(error, r, "bad_volume");
    }
    if (format > VOLUME_FORMAT) {
        error_set(error, EPROTO, "it is from a newer sbx; upgrade this one to use it");
        return error_reason(error, EPROTO, "incompatible");
    }
    *ret = TAKE(record);
    return 0;
}

int volume_read_of_user(uid_t owner, const char *name, json_t **ret, Error *error) {
    int r = volume_name_check(name, error);
    if (r < 0)
        return r;
    auto_close int volume = dir_open(AT_FDCWD, volume_path(owner, name, "").text);
    if (volume == -ENOENT)
        return volume_missing(name, error);
    if (volume < 0)
        return error_system(error, volume, "cannot open the volume %s", name);
    r = volume_read(volume, ret, error);
    if (r < 0)
        return error_prefix(error, r, "the volume %s", name);
    return 0;
}

/* This one bit is all that the host ever reads of a volume. A guest that lies about it can only make the next
 * guest's mount fail, or cause a needless copy. */
bool attachment_needs_recovery(const json_t *attachment) {
    uint8_t features = 0;

    auto_close int disk = open(attachment_path(attachment, VOLUME_DISK).text, O_RDONLY | O_CLOEXEC);
    if (pread(disk, &features, 1, SUPERBLOCK_INCOMPATIBLE_FEATURES) != 1)
        return false;
    return features & SUPERBLOCK_NEEDS_RECOVERY;
}

uint64_t volume_bytes_in(int entry) {
    auto_json json_t *record = NULL;
    uint64_t bytes = 0;
    struct stat st;

    if (fstatat(entry, VOLUME_CLOSED_FOLDER, &st, 0) == 0) {
        (void)json_read_file(entry, SNAPSHOT_INFO, &record);
        return json_get_number(record, "size_bytes", 0);
    }
    for (size_t i = 0; i < VOLUME_MOUNTS_MAX; i++)
        if (fstatat(entry, volume_drive_name(i).text, &st, 0) == 0)
            bytes += (uint64_t)st.st_blocks * S_BLKSIZE;
    return bytes;
}

int volume_missing(const char *name, Error *error) {
    error_set(error, ENOENT, "you have no volume named %s; sbxctl volume list shows yours", name);
    return error_reason(error, ENOENT, "no_volume");
}

int volume_replaced(const char *name, Error *error) {
    error_set(error, ENOENT, "the volume %s has been removed, and another has its name now", name);
    return error_reason(error, ENOENT, "no_volume");
}

int volume_name_taken(const char *name, Error *error) {
    error_set(error, EEXIST, "you have a volume named %s already; remove it, or choose another name", name);
    return error_reason(error, EEXIST, "name_in_use");
}
