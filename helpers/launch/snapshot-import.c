#include "snapshot-import.h"

#include <sys/file.h>
#include <sys/statvfs.h>

#include "ask-config.h"
#include "file.h"
#include "paths.h"
#include "snapshot-requests.h"

#define SLICE_SIZE (8 * MIB)

/* A descriptor that is open for reading proves that the caller may read the file. O_PATH would not. */
static bool is_open_file(int fd) {
    struct stat st;

    if (fstat(fd, &st) < 0 || !S_ISREG(st.st_mode))
        return false;
    return !(fcntl(fd, F_GETFL) & O_PATH);
}

/* The free space and the room in the quota are checked before each slice. The caller can still fill the holes
 * in its file, and other users' imports may be under way. */
int import_copy(int from, uint64_t start, uint64_t size, int to, uint64_t keep_free, uint64_t *room) {
    uint64_t offset = start, length;
    struct statvfs fs;

    for (;;) {
        int r = file_next_extent(from, &offset, &length);
        if (r <= 0 || offset >= start + size)
            return MIN(r, 0);
        length = MIN(length, SLICE_SIZE);
        uint64_t end = MIN(offset + length, start + size);
        if (end - offset > *room)
            return -EDQUOT;
        *room -= end - offset;
        if (fstatvfs(to, &fs) < 0)
            return -errno;
        if ((uint64_t)fs.f_bavail * fs.f_frsize < keep_free + (end - offset))
            return -ENOSPC;
        r = file_copy_range(from, offset, end, to, offset - start);
        if (r < 0)
            return r;
        offset = end;
    }
}

static int copy_parts(const Request *request, int draft, const json_t *limits) {
    uint64_t keep_free = json_get_number(limits, "keep_free", 0), room = json_get_limit(limits, "room", 0);
    uint64_t offset = 0;

    for (size_t i = 0; i < PART_COUNT + json_get_number(limits, "volume_count", 0); i++) {
        Formatted name = export_file_name(i);
        uint64_t size = json_get_number(json_object_get(request->body, "sizes"), name.text, 0);
        auto_close int to = draft_create_part(draft, name.text, size);
        if (to < 0)
            return to;
        int r = import_copy(request->received_fd, offset, size, to, keep_free, &room);
        if (r < 0)
            return r;
        offset += size;
    }
    return 0;
}

static int import(const Request *request, const char *name, const json_t *limits, Error *error) {
    const char *sandbox = json_get_text(request->body, "sandbox", "");
    ON_EXIT(draft_done) Draft draft = {.fd = -1, .check = check_draft, .userdata = request};

    int r = draft_begin(&draft, error);
    if (r < 0)
        return r;
    r = copy_parts(request, draft.fd, limits);
    if (r < 0)
        return error_system(error, r, "cannot write to " SBX_SNAPSHOTS_DIR);

    auto_json json_t *info =
        json_pack("{s:O,s:b}", "machine", json_object_get(request->body, "machine"), "imported", true);
    if (name_valid(sandbox))
        json_object_set_new(info, "sandbox", json_string(sandbox));
    if (json_get_flag(request->body, "once"))
        json_object_set_new(info, "uses_max", json_integer(1));
    return draft_publish(&draft, request->caller, name, kind_of_verb(request), info, error);
}

int import_with(Request *request, ImportStore *store, Error *error) {
    const char *name = json_get_text(request->body, "snapshot", "");
    auto_json json_t *limits = NULL;
    struct stat parts = {0};

    int r = snapshot_name_check(name, error);
    if (r < 0)
        return r;
    /* One user's imports take turns, so that their drafts cannot each fill the same room. */
    auto_close int folder = snapshot_open_owner(request->caller);
    if (folder >= 0 && flock(folder, LOCK_EX) < 0)
        return error_system(error, errno, "cannot wait for your other imports");
    (void)fstat(request->received_fd, &parts);
    json_object_set_new(request->body, "size", json_integer(parts.st_blocks * S_BLKSIZE));
    r = ask_config("import", request->body, &limits, error);
    if (r < 0)
        return r;
    if (!is_open_file(request->received_fd)) {
        error_set(error, EINVAL, "the request comes with no file");
        return error_reason(error, EINVAL, "bad_request");
    }
    r = store(request, name, limits, error);
    return name_full_disk(r, error);
}

int request_import(Request *request, Error *error) {
    return import_with(request, import, error);
}
