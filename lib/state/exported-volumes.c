#include "exported-volumes.h"

static json_t *attachment_for_export(const json_t *attachment) {
    const char *name = json_get_text(attachment, "name", ""), *path = json_get_text(attachment, "path", "");
    uint64_t size = json_get_number(attachment, "size_bytes", 0);

    return json_pack("{s:s,s:I,s:s,s:b,s:b,s:b}", "name", name, "size_bytes", (json_int_t)size, "path", path,
                     "read_only", json_get_flag(attachment, "read_only"), "private",
                     attachment_drive_is_writable(attachment), "imported", true);
}

json_t *machine_for_export(const json_t *machine) {
    auto_json json_t *exported = json_deep_copy(machine);
    json_t *attachments = json_object_get(exported, MACHINE_VOLUMES);

    for (size_t i = 0; i < json_array_size(attachments); i++)
        if (json_array_set_new(attachments, i, attachment_for_export(json_array_get(attachments, i))) < 0)
            return NULL;
    return TAKE(exported);
}

/* The names and the paths must keep the rules of Volume=, so they are written as that and parsed. */
static int parse_as_setting(const json_t *attachments, VolumeMounts *ret, Error *error) {
    auto_free char *words = NULL;
    const json_t *attachment;
    size_t i;

    json_array_foreach (attachments, i, attachment) {
        const char *mode = json_get_flag(attachment, "read_only") ? "ro" : "rw";

        auto_free char *earlier = TAKE(words);
        words = text_format("%s %s:%s:%s", earlier ?: "", json_get_text(attachment, "name", ""),
                            json_get_text(attachment, "path", ""), mode);
        if (!words)
            return error_oom(error);
    }
    return volume_mounts_parse(words, ret, error);
}

static int check_attachments(const json_t *attachments, Error *error) {
    const json_t *attachment;
    VolumeMounts mounts;
    size_t i;

    if (json_array_size(attachments) < 1 || json_array_size(attachments) > VOLUME_MOUNTS_MAX)
        return error_set(error, EINVAL, "it must have 1 to %d entries", VOLUME_MOUNTS_MAX);
    json_array_foreach (attachments, i, attachment) {
        auto_json json_t *expected = attachment_for_export(attachment);
        if (!json_equal(attachment, expected))
            return error_set(error, EINVAL, "an entry does not have the members that an export gives it");
        int r = volume_size_check(json_get_number(attachment, "size_bytes", 0), error);
        if (r < 0)
            return r;
    }

    int r = parse_as_setting(attachments, &mounts, error);
    if (r < 0)
        return r;
    if (!attachments_match_mounts(attachments, &mounts))
        return error_set(error, EINVAL, "its names, paths or order are not those of a sandbox");
    return 0;
}

int imported_volumes_check(const json_t *machine, Error *error) {
    const json_t *attachments = json_object_get(machine, MACHINE_VOLUMES);
    Error cause = {0};

    if (!attachments)
        return 0;
    int r = check_attachments(attachments, &cause);
    if (r >= 0)
        return 0;
    error_set(error, EINVAL, "its list of volumes is not valid: %.400s", cause.message);
    return error_reason(error, EINVAL, "bad_snapshot");
}
