#include "snapshot-store.h"

#include <sys/file.h>

#include "abandoned-snapshot.h"
#include "dangling-links.h"
#include "file.h"
#include "paths.h"
#include "volume-mount.h"

#define DRAFT_NAME_SIZE 17

JobPath snapshot_path(uid_t owner, const char *name, SnapshotKind kind) {
    JobPath path;
    snprintf(path.text, sizeof path.text, SBX_SNAPSHOTS_DIR "/%u/%s.%s", owner, name,
             snapshot_kind_name(kind));
    return path;
}

static int open_or_make(const char *path, mode_t mode) {
    if (mkdir(path, mode) < 0 && errno != EEXIST)
        return -errno;
    return dir_open(AT_FDCWD, path);
}

/* The parent is synced too, because the folder itself may be new. */
static int sync_with_parent(int dir) {
    auto_close int parent = dir_open(dir, "..");

    if (fsync(dir) < 0)
        return -errno;
    return posix_result(fsync(parent));
}

int snapshot_open_owner(uid_t owner) {
    char path[sizeof SBX_SNAPSHOTS_DIR + 16];

    /* Every snapshot's secrecy rests on this mode, so it is set again each time. */
    if (chmod(SBX_SNAPSHOTS_DIR, 0700) < 0)
        return -errno;
    snprintf(path, sizeof path, SBX_SNAPSHOTS_DIR "/%u", owner);
    return open_or_make(path, 0755);
}

int paused_open(const char *name, json_t **ret_info) {
    int fd = open(job_path(PAUSED_NAMES, name, "").text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    /* A damaged one still holds its name. With no record, it counts as root's. */
    if (snapshot_read(fd, ret_info, &(Error){0}) < 0)
        *ret_info = json_object();
    return fd;
}

bool paused_exists(const char *name, uid_t *ret_owner) {
    auto_json json_t *info = NULL;
    auto_close int fd = paused_open(name, &info);

    *ret_owner = (uid_t)json_get_number(info, "owner", 0);
    return fd >= 0 && snapshot_has_uses_left(info);
}

int paused_name_in_use(const char *name, Error *error) {
    error_set(error, EEXIST, "a paused sandbox is named %s; resume or stop it, or choose another name", name);
    return error_reason(error, EEXIST, "name_in_use");
}

int file_take(int saves, int to, const char *name) {
    struct stat st;

    /* Move it before looking at it, so that the supervisor cannot swap it for a link afterwards. */
    if (renameat(saves, name, to, name) < 0)
        return -errno;
    auto_close int fd = openat(to, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    if (fstat(fd, &st) < 0)
        return -errno;
    /* With a second link, the file could be any other file of the host's. */
    if (!S_ISREG(st.st_mode) || st.st_nlink != 1)
        return -EBADFD;
    if (fchown(fd, 0, 0) < 0)
        return -errno;
    return posix_result(fchmod(fd, 0644));
}

int parts_take(int saves, int to, PartSet parts) {
    PART_EACH (part, parts) {
        int r = file_take(saves, to, part_names[part]);
        if (r < 0)
            return r;
    }
    return 0;
}

int volume_copies_take(int saves, int to) {
    for (size_t i = 0; i < VOLUME_MOUNTS_MAX; i++) {
        int r = file_take(saves, to, volume_drive_name(i).text);
        if (r < 0 && r != -ENOENT)
            return r;
    }
    return 0;
}

static int write_failed(int code, Error *error) {
    return error_system(error, code, "cannot write to " SBX_SNAPSHOTS_DIR);
}

/* A draft is locked for as long as the process that made it lives. Returns a descriptor that keeps other
 * sweeps out until it is closed. */
static int sweep_drafts(void) {
    auto_close int drafts = open_or_make(SNAPSHOT_DRAFTS, 0700);
    if (drafts < 0)
        return drafts;
    if (flock(drafts, LOCK_EX) < 0)
        return -errno;

    auto_closedir DIR *stream = dir_stream(drafts, ".");
    DIR_EACH (entry, stream) {
        auto_close int draft = dir_open(drafts, entry->d_name);
        if (flock(draft, LOCK_EX | LOCK_NB) == 0)
            (void)remove_tree(drafts, entry->d_name);
    }
    return take_fd(&drafts);
}

int draft_begin(Draft *draft, Error *error) {
    char name[DRAFT_NAME_SIZE];

    /* This lock keeps another process from sweeping the new draft before it has its own lock. */
    auto_close int lock = sweep_drafts();
    if (lock < 0)
        return write_failed(lock, error);

    int r = text_random(name, sizeof name);
    if (r < 0)
        return write_failed(r, error);
    draft->path = job_path(SNAPSHOT_DRAFTS, name, "");
    draft->fd = open_or_make(draft->path.text, 0755);
    if (draft->fd < 0)
        return write_failed(draft->fd, error);
    if (flock(draft->fd, LOCK_EX) < 0)
        return write_failed(errno, error);
    return 0;
}

int draft_create_part(int draft, const char *name, uint64_t size) {
    auto_close int fd = openat(draft, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd < 0 || ftruncate(fd, (off_t)size) < 0)
        return -errno;
    return take_fd(&fd);
}

void draft_done(Draft *draft) {
    if (draft->fd >= 0 && !draft->is_published)
        (void)remove_tree(AT_FDCWD, draft->path.text);
    fd_close(&draft->fd);
}

/* With `durable`, a power cut does not bring the snapshot back. */
static int discard(int folder, const char *entry, bool durable) {
    auto_close int drafts = open_or_make(SNAPSHOT_DRAFTS, 0700);
    auto_close int snapshot = dir_open(folder, entry);
    char name[DRAFT_NAME_SIZE];

    /* The lock tells doctor that the removal is under way. The owner may hold one, so this does not wait. */
    (void)flock(snapshot, LOCK_SH | LOCK_NB);
    int r = text_random(name, sizeof name);
    if (r < 0)
        return r;
    JobPath doomed = job_path(SNAPSHOT_DRAFTS, name, "");
    if (renameat(folder, entry, AT_FDCWD, doomed.text) < 0) {
        /* Some file systems cannot rename when they are full. Remove the record first, so that no sandbox
         * starts from what a crash would leave. */
        (void)unlinkat(snapshot, SNAPSHOT_INFO, 0);
        r = remove_tree(folder, entry);
        if (r < 0)
            return r;
    }
    if (durable)
        r = posix_result(fsync(folder));
    (void)remove_tree(AT_FDCWD, doomed.text);
    return r;
}

static void sweep_owner(int folder) {
    auto_closedir DIR *stream = dir_stream(folder, ".");

    DIR_EACH (entry, stream) {
        auto_close int snapshot = dir_open(folder, entry->d_name);
        if (snapshot_is_abandoned(snapshot))
            (void)discard(folder, entry->d_name, false);
    }
}

static int write_record(const Draft *draft, uid_t owner, const char *name, SnapshotKind kind, json_t *info) {
    bool disks_only = snapshot_is_disks_only(draft->fd);
    bool has_changes = snapshot_has_changes(draft->fd);
    int format = has_changes ? SNAPSHOT_FORMAT : snapshot_format(draft->fd, info);
    json_t *common = json_pack("{s:i,s:b,s:b,s:s,s:s,s:I,s:I}", "format", format, "disks_only", disks_only,
                               "has_changes", has_changes, "kind", snapshot_kind_name(kind), "name", name,
                               "owner", (json_int_t)owner, "created_usec", (json_int_t)now(CLOCK_REALTIME));

    if (json_object_update_new(info, common) < 0)
        return -ENOMEM;
    int r = json_write_file(draft->fd, SNAPSHOT_INFO, 0644, info);
    if (r < 0)
        return r;
    r = file_replace(draft->fd, SNAPSHOT_USES, 0600, "", 0);
    /* A fork need not outlast a power cut. */
    if (r < 0 || kind == SNAPSHOT_FORK)
        return r;
    return dir_sync(draft->fd);
}

static int link_paused_name(uid_t owner, const char *name) {
    JobPath target;

    auto_close int names = open_or_make(PAUSED_NAMES, 0755);
    if (names < 0)
        return names;
    snprintf(target.text, sizeof target.text, "../%u/%s", owner, snapshot_entry(name, SNAPSHOT_PAUSED).text);
    int r = symlink_replace(names, basename(job_path(PAUSED_NAMES, name, "").text), target.text);
    if (r < 0)
        return r;
    return sync_with_parent(names);
}

int draft_publish(Draft *draft, uid_t owner, const char *name, SnapshotKind kind, json_t *info,
                  Error *error) {
    int r = write_record(draft, owner, name, kind, info);
    if (r < 0)
        return write_failed(r, error);
    auto_close int folder = snapshot_open_owner(owner);
    if (folder < 0)
        return write_failed(folder, error);

    /* The admission lock keeps another run from taking the name of a sandbox that is being paused. */
    auto_close int lock = slot_lock();
    if (lock < 0)
        return write_failed(lock, error);
    sweep_owner(folder);
    r = draft->check(draft, owner, kind, error);
    if (r < 0)
        return r;
    if (kind == SNAPSHOT_PAUSED)
        r = link_paused_name(owner, name);
    if (r < 0)
        return write_failed(r, error);
    if (renameat2(AT_FDCWD, draft->path.text, folder, snapshot_entry(name, kind).text, RENAME_NOREPLACE) < 0)
        return errno == EEXIST ? snapshot_name_taken(name, error) : write_failed(errno, error);
    draft->is_published = true;
    fd_close(&lock);

    if (kind != SNAPSHOT_FORK)
        r = sync_with_parent(folder);
    if (r < 0) {
        /* Nobody must rely on a snapshot that a power cut could lose. */
        (void)snapshot_remove(owner, name, kind);
        return write_failed(r, error);
    }
    return 0;
}

int snapshot_remove(uid_t owner, const char *name, SnapshotKind kind) {
    if (access(snapshot_path(owner, name, kind).text, F_OK) < 0)
        return -errno;
    auto_close int folder = snapshot_open_owner(owner);
    if (folder < 0)
        return folder;
    int r = discard(folder, snapshot_entry(name, kind).text, kind != SNAPSHOT_FORK);
    if (r < 0)
        return r;
    if (kind == SNAPSHOT_PAUSED)
        remove_link_if_dangling(AT_FDCWD, job_path(PAUSED_NAMES, name, "").text);
    return 0;
}

void snapshots_sweep(void) {
    auto_closedir DIR *owners = dir_stream(AT_FDCWD, SBX_SNAPSHOTS_DIR);
    int drafts = sweep_drafts();

    fd_close(&drafts);
    DIR_EACH (entry, owners) {
        if (entry->d_name[0] == '.')
            continue;
        auto_close int folder = dir_open(dirfd(owners), entry->d_name);
        sweep_owner(folder);
    }
    remove_dangling_links(AT_FDCWD, PAUSED_NAMES);
}
