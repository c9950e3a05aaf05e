#include "volume-questions.h"

#include <sys/stat.h>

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

int check_imported_machine_has_no_volumes(const json_t *machine, Error *error) {
    if (!json_object_get(machine, MACHINE_VOLUMES))
        return 0;
    error_set(error, EINVAL, "a snapshot with volumes cannot be imported");
    return error_reason(error, EINVAL, "bad_snapshot");
}
