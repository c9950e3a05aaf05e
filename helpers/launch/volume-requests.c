#include "volume-requests.h"

#include "ask-config.h"
#include "file.h"
#include "paths.h"
#include "snapshot-import.h"
#include "snapshot-requests.h"
#include "volume.h"

static int write_disk(const Request *request, int draft, uint64_t size, const json_t *limits) {
    uint64_t room = json_get_limit(limits, "room", 0);

    if (mkdirat(draft, VOLUME_CLOSED_FOLDER, 0700) < 0)
        return -errno;
    auto_close int disk = openat(draft, VOLUME_DISK, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (disk < 0 || fchmod(disk, 0666) < 0 || ftruncate(disk, (off_t)size) < 0)
        return -errno;
    int r = import_copy(request->received_fd, 0, size, disk, json_get_number(limits, "keep_free", 0), &room);
    if (r < 0)
        return r;
    auto_close int folder = dir_open(draft, VOLUME_CLOSED_FOLDER);
    return dir_sync(folder);
}

static int store_volume(const Request *request, const char *name, const json_t *limits, Error *error) {
    ON_EXIT(draft_done) Draft draft = {.fd = -1, .check = check_draft, .userdata = request};
    json_t *record = json_object_get(limits, "record");

    int r = draft_begin(&draft, error);
    if (r < 0)
        return r;
    r = write_disk(request, draft.fd, json_get_number(record, "size_bytes", 0), limits);
    if (r < 0)
        return error_system(error, r, "cannot write to " SBX_SNAPSHOTS_DIR);
    return draft_publish(&draft, request->caller, name, SNAPSHOT_VOLUME, record, error);
}

int request_create_volume(Request *request, Error *error) {
    return import_with(request, store_volume, error);
}

int request_remove_volume(Request *request, Error *error) {
    const char *name = json_get_text(request->body, "snapshot", "");
    uid_t owner = request->caller == 0 ? (uid_t)json_get_number(request->body, "owner", 0) : request->caller;
    auto_json json_t *answer = NULL;

    int r = snapshot_name_check(name, error);
    if (r < 0)
        return r;
    /* The disk's blocks are freed when this is closed, which is after the lock is. So no start waits for it.
     */
    auto_close int disk = open(volume_path(owner, name, VOLUME_DISK).text, O_PATH | O_CLOEXEC);
    auto_close int lock = slot_lock();
    if (lock < 0)
        return error_system(error, lock, "cannot lock " SBX_ADMISSION_LOCK);
    r = ask_config("remove_volume", request->body, &answer, error);
    if (r < 0)
        return r;
    request->trim_pool = true;
    r = snapshot_remove(owner, name, SNAPSHOT_VOLUME);
    return r < 0 ? error_system(error, r, "cannot remove %s", name) : 0;
}
