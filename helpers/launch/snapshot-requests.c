#include "snapshot-requests.h"

#include <poll.h>

#include "ask-config.h"
#include "file.h"
#include "length-counter.h"
#include "paths.h"
#include "unit-requests.h"
#include "volume.h"

#define FORK_TIMEOUT_MS (6 * 3600 * 1000)

/* A save that the supervisor has finished, and what it is to become. */
typedef struct Save {
    int folder;
    uid_t owner;
    const char *name;
    SnapshotKind kind;
} Save;

int name_full_disk(int code, Error *error) {
    if (code == -ENOSPC || code == -EDQUOT)
        return error_reason(error, code, "no_space");
    return code;
}

SnapshotKind kind_of_verb(const Request *request) {
    return text_suffix(json_get_text(request->body, "request", ""), "_image") ? SNAPSHOT_IMAGE
                                                                              : SNAPSHOT_NAMED;
}

static int sandbox_ended(Error *error) {
    error_set(error, ESRCH, "the sandbox has ended");
    return error_reason(error, ESRCH, "ended");
}

/* The name changes whenever the file is written or replaced. */
static JobPath path_of_kept_copy(const struct stat *st) {
    JobPath path;

    snprintf(path.text, sizeof path.text, SBX_IMAGE_COPIES_DIR "/%jx-%jx-%jd.%ld", (uintmax_t)st->st_dev,
             (uintmax_t)st->st_ino, (intmax_t)st->st_ctim.tv_sec, st->st_ctim.tv_nsec);
    return path;
}

/* Gives the draft a file that the job only reads, so that the snapshot outlives the image or the earlier save
 * that the file came from. That is a hard link, or a copy if the file is on another file system. An image's
 * root is copied only once, and later saves link to that copy. */
static int add_shared_part(const char *job, int draft, const char *name, bool follows_link) {
    JobPath path = job_path(SBX_JAILS_DIR, job, name);
    struct stat st;

    auto_close int from = open(path.text, O_RDONLY | O_CLOEXEC | (follows_link ? 0 : O_NOFOLLOW));
    if (from < 0 || fstat(from, &st) < 0)
        return -errno;
    if (linkat(AT_FDCWD, path.text, draft, name, AT_SYMLINK_FOLLOW) == 0)
        return 0;

    bool is_from_image = errno == EXDEV && str_equal(name, part_names[PART_BASE]);
    JobPath kept = path_of_kept_copy(&st);
    if (is_from_image && linkat(AT_FDCWD, kept.text, draft, name, 0) == 0)
        return 0;
    auto_close int to = draft_create_part(draft, name, (uint64_t)st.st_size);
    if (to < 0)
        return to;
    int r = file_copy_range(from, 0, (uint64_t)st.st_size, to, 0);
    if (r < 0 || !is_from_image)
        return r;
    /* Later saves will trust the copy, also after a power cut. */
    if (fsync(to) < 0)
        return -errno;
    (void)!linkat(draft, name, AT_FDCWD, kept.text, 0);
    return 0;
}

/* Changes always get the memory that this job was restored from. A supervisor has no way to name another. */
static int take_memory(const char *job, int saves, int draft) {
    int r = parts_take(saves, draft, PART_BIT(PART_MEMORY));
    if (r != -ENOENT)
        return r;
    r = file_take(saves, draft, SNAPSHOT_CHANGES);
    if (r < 0)
        return r;
    /* A symbolic link may by now lead to a newer snapshot of the same name. */
    return add_shared_part(job, draft, part_names[PART_MEMORY], /* follows_link= */ false);
}

static int add_base_and_imported_volumes(const char *job, int draft, const json_t *machine) {
    const json_t *attachments = json_object_get(machine, MACHINE_VOLUMES);

    for (size_t i = 0; i < json_array_size(attachments); i++) {
        if (!attachment_is_linked(json_array_get(attachments, i)))
            continue;
        int r = add_shared_part(job, draft, volume_drive_name(i).text, /* follows_link= */ true);
        if (r < 0)
            return r;
    }
    return add_shared_part(job, draft, part_names[PART_BASE], /* follows_link= */ true);
}

/* All forks of one run count against MaxForks= together, and their clones share one series of numbers. */
static int reserve_clones(const Request *request, uint64_t max_forks, json_t *info, Error *error) {
    uint64_t count = json_get_number(request->body, "count", 1);

    int64_t earlier = counter_take(request->reply_fd, RUN_FORKS, count, max_forks, /* durable= */ false);
    if (earlier == -EMLINK) {
        error_set(error, EMLINK,
                  "this host allows a sandbox MaxForks=%" PRIu64
                  " clones in all; fork fewer, or raise that in " SBX_HOST_CONF,
                  max_forks);
        return error_reason(error, EMLINK, "over_limit");
    }
    if (earlier < 0)
        return error_system(error, (int)earlier, "cannot count the clones");
    json_object_set_new(info, "uses_max", json_integer((json_int_t)count));
    json_object_set_new(info, "earlier_clones", json_integer(earlier));
    return 0;
}

/* Returns NULL if the sandbox has ended. */
static json_t *describe_snapshot(const Request *request, SnapshotKind kind) {
    json_t *machine = NULL;
    struct stat forks;

    if (job_read_file(request->name, JOB_MACHINE, &machine) < 0)
        return NULL;
    json_t *info = json_pack("{s:s,s:s,s:o,s:O*}", "sandbox", request->name, "invocation",
                             request->invocation, "machine", machine, "sleep", request->answer);
    if (kind == SNAPSHOT_PAUSED || json_get_flag(request->body, "once"))
        json_object_set_new(info, "uses_max", json_integer(1));
    /* A pause does not reset the number of clones that a sandbox may have. */
    if (kind == SNAPSHOT_PAUSED && fstatat(request->reply_fd, RUN_FORKS, &forks, 0) == 0)
        json_object_set_new(info, "earlier_clones", json_integer(forks.st_size));
    return info;
}

int check_draft(const Draft *draft, uid_t owner, SnapshotKind kind, Error *error) {
    const Request *request = draft->userdata;
    auto_json json_t *question =
        json_pack("{s:I,s:s,s:O*}", "owner", (json_int_t)owner, "draft", draft->path.text, "tenant",
                  json_object_get(request->body, "tenant"));
    auto_json json_t *answer = NULL;

    /* Once the run has ended, its name, and with it the saved files, may be another user's. */
    if (request->invocation[0] && !slot_is_current(request->name, request->invocation))
        return sandbox_ended(error);
    int r = ask_config("publish", question, &answer, error);
    if (r < 0)
        return r;
    /* Nobody would know of the snapshot. If the API was killed, no tenant could even remove it. */
    if (kind != SNAPSHOT_PAUSED && poll(&(struct pollfd){.fd = request->connection}, 1, 0) > 0)
        return error_set(error, ECANCELED, "the caller went away");
    return 0;
}

static int store(const Request *request, const Save *save, Draft *draft, Error *error) {
    auto_json json_t *limits = NULL;
    uid_t paused_owner;

    auto_json json_t *info = describe_snapshot(request, save->kind);
    if (!info)
        return sandbox_ended(error);
    int r = ask_config("keep", request->body, &limits, error);
    if (r < 0)
        return r;
    r = draft_begin(draft, error);
    if (r < 0)
        return r;
    r = parts_take(save->folder, draft->fd, PARTS_OF_SUPERVISOR & ~PART_BIT(PART_MEMORY));
    if (r >= 0)
        r = take_memory(request->name, save->folder, draft->fd);
    if (r >= 0)
        r = volume_copies_take(save->folder, draft->fd);
    if (r >= 0)
        r = add_base_and_imported_volumes(request->name, draft->fd, json_object_get(info, "machine"));
    if (r < 0)
        return error_system(error, r, "cannot store the saved sandbox in " SBX_SNAPSHOTS_DIR);

    if (save->kind == SNAPSHOT_FORK) {
        r = reserve_clones(request, json_get_limit(limits, "max_forks", 0), info, error);
        if (r < 0)
            return r;
    }
    /* The pause that this run was resumed from still has the name. */
    if (save->kind == SNAPSHOT_PAUSED && !paused_exists(save->name, &paused_owner))
        (void)snapshot_remove(save->owner, save->name, save->kind);
    return draft_publish(draft, save->owner, save->name, save->kind, info, error);
}

/* MARK_PAUSED tells the supervisor and the teardown that the stop which follows loses nothing. */
static bool mark_as_paused(int saves, int holding) {
    struct stat st;

    /* The guest may have run on since it was saved, and be held again under a new mark for a later pause. */
    if (fstat(holding, &st) < 0 || st.st_nlink == 0)
        return false;
    return renameat(saves, MARK_HOLDING, saves, MARK_PAUSED) == 0;
}

static int finish_pause(const Request *request, const Save *save, int holding, Error *error) {
    if (mark_as_paused(save->folder, holding))
        return stop_run(request->name, request->invocation, error);

    /* The next pause may be being stored. Its link dangles for a moment, and must not be taken for this
     * one's. */
    auto_close int lock = slot_lock();
    (void)snapshot_remove(save->owner, save->name, SNAPSHOT_PAUSED);
    error_set(error, ESTALE, "the sandbox went on before it was stored; pause it again");
    return error_reason(error, ESTALE, "save_failed");
}

/* A fork's saved state lasts as long as the caller keeps its connection. */
static void hold_fork(Request *request, const Save *save) {
    request_reply(request);
    (void)poll(&(struct pollfd){request->connection, POLLRDHUP, 0}, 1, FORK_TIMEOUT_MS);
    (void)snapshot_remove(save->owner, save->name, save->kind);
}

int request_keep(Request *request, Error *error) {
    SnapshotKind kind = snapshot_kind_from_name(json_get_text(request->body, "kind", ""));
    const char *name = kind == SNAPSHOT_PAUSED ? request->name : json_get_text(request->body, "snapshot", "");
    ON_EXIT(draft_done) Draft draft = {.fd = -1, .check = check_draft, .userdata = request};
    Slot slot;

    if (kind == SNAPSHOT_KIND_COUNT) {
        error_set(error, EINVAL, "unknown kind of snapshot");
        return error_reason(error, EINVAL, "bad_request");
    }
    int r = snapshot_name_check(name, error);
    if (r < 0)
        return r;
    r = request_open_run(request, error);
    if (r < 0)
        return r;

    /* Open these before checking that the run is still current. Then they cannot be a later run's. */
    auto_close int saves = dir_open(AT_FDCWD, saves_path(request->name, "").text);
    auto_close int holding = openat(saves, MARK_HOLDING, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    r = slot_read(request->name, &slot);
    if (r < 0 || !str_equal(slot.invocation, request->invocation))
        return sandbox_ended(error);

    /* A paused sandbox stays its owner's. A snapshot that root makes of another user's sandbox is root's. */
    Save save = {saves, kind == SNAPSHOT_PAUSED ? slot.owner : request->caller, name, kind};
    r = store(request, &save, &draft, error);
    if (r < 0)
        return name_full_disk(r, error);
    if (kind == SNAPSHOT_PAUSED)
        return finish_pause(request, &save, holding, error);
    if (kind == SNAPSHOT_FORK)
        hold_fork(request, &save);
    return 0;
}

int request_snapshots(Request *request, Error *error) {
    if (request->caller == 0 && json_get_flag(request->body, "all"))
        request->reply_fd = dir_open(AT_FDCWD, SBX_SNAPSHOTS_DIR);
    else
        request->reply_fd = snapshot_open_owner(request->caller);
    if (request->reply_fd >= 0)
        return 0;
    error_system(error, request->reply_fd, "cannot open " SBX_SNAPSHOTS_DIR);
    return name_full_disk(request->reply_fd, error);
}

/* The lock makes the answer include any snapshot whose check has passed. */
int request_storage(Request *request, Error *error) {
    auto_close int lock = slot_lock();
    if (lock < 0)
        return error_system(error, lock, "cannot lock " SBX_ADMISSION_LOCK);
    return ask_config("storage", request->body, &request->answer, error);
}

int request_remove(Request *request, Error *error) {
    const char *name = json_get_text(request->body, "snapshot", "");
    uid_t owner = request->caller == 0 ? (uid_t)json_get_number(request->body, "owner", 0) : request->caller;

    int r = snapshot_name_check(name, error);
    if (r < 0)
        return r;
    request->trim_pool = true;
    r = snapshot_remove(owner, name, kind_of_verb(request));
    if (r == -ENOENT)
        return snapshot_missing(name, SNAPSHOT_NAMED, error);
    if (r < 0)
        return error_system(error, r, "cannot remove %s", name);
    return 0;
}
