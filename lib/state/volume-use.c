#include "volume-use.h"

#include "file.h"
#include "paths.h"

#define KIND_RUNNING "sandbox"

typedef struct Search {
    bool writers_only;
    json_t *uses;
} Search;

typedef struct User {
    const char *kind, *name;
    bool keeps_writable; /* It has its writable volumes themselves, and no copies of them. */
} User;

/* A reader's private copy counts too, because the volume must not change while the copy is being made. */
static bool holds_volume(const json_t *attachment) {
    if (attachment_is_imported(attachment))
        return false;
    return json_get_flag(attachment, "read_only") || attachment_writes_volume(attachment);
}

static bool is_wanted(const Search *search, const User *user, const json_t *attachment) {
    if (attachment_writes_volume(attachment))
        return user->keeps_writable;
    return holds_volume(attachment) && !search->writers_only;
}

static bool has_wanted(const Search *search, const User *user, const json_t *attachments) {
    for (size_t i = 0; i < json_array_size(attachments); i++)
        if (is_wanted(search, user, json_array_get(attachments, i)))
            return true;
    return false;
}

static int add_uses(const Search *search, const User *user, const json_t *attachments) {
    const json_t *attachment;
    size_t i;

    json_array_foreach (attachments, i, attachment) {
        if (!is_wanted(search, user, attachment))
            continue;
        json_t *use =
            json_pack("{s:s,s:I,s:s,s:s,s:b}", "volume", json_get_text(attachment, "name", ""), "owner",
                      (json_int_t)json_get_number(attachment, "owner", UINT32_MAX), "kind", user->kind,
                      "name", user->name, "read_only", json_get_flag(attachment, "read_only"));
        if (json_array_append_new(search->uses, use) < 0)
            return -ENOMEM;
    }
    return 0;
}

/* Returns -ENOENT for a job that has no volumes, or that has just ended. */
static int add_uses_of_job(const Search *search, const char *name) {
    const User user = {KIND_RUNNING, name, .keeps_writable = true};
    auto_json json_t *file = NULL;
    Slot slot;

    int r = job_read_file(name, JOB_VOLUMES, &file);
    if (r < 0)
        return r;
    const json_t *attachments = json_object_get(file, MACHINE_VOLUMES);
    if (!has_wanted(search, &user, attachments))
        return 0;
    r = slot_read(name, &slot);
    if (r < 0)
        return r;
    return slot.pooled ? 0 : add_uses(search, &user, attachments);
}

static int search_jobs(const Search *search) {
    auto_closedir DIR *stream = dir_stream(AT_FDCWD, SBX_JOBS_DIR);
    if (!stream)
        return errno == ENOENT ? 0 : -errno;

    DIR_EACH (entry, stream) {
        char name[NAME_LENGTH_MAX + 1];

        if (!job_name_from_entry(entry->d_name, JOB_SUFFIX, name))
            continue;
        int r = add_uses_of_job(search, name);
        if (r < 0 && r != -ENOENT)
            return r;
    }
    return 0;
}

static int add_uses_of_saved_guest(const Search *search, int folder, const char *name, SnapshotKind kind) {
    const User user = {snapshot_kind_name(kind), name, .keeps_writable = kind == SNAPSHOT_PAUSED};
    auto_json json_t *record = NULL;

    auto_close int snapshot = dir_open(folder, snapshot_entry(name, kind).text);
    if (snapshot < 0)
        return snapshot == -ENOENT ? 0 : snapshot;
    int r = snapshot_read(snapshot, &record, &(Error){0});
    /* No guest can start from one that is damaged or half removed. */
    if (r == -EBADMSG || r == -ENOENT || r == -EPROTO)
        return 0;
    if (r < 0)
        return r;
    if (!snapshot_has_uses_left(record))
        return 0;
    return add_uses(search, &user, json_object_get(json_object_get(record, "machine"), MACHINE_VOLUMES));
}

static int search_saved_guests(const Search *search, int folder) {
    auto_closedir DIR *stream = dir_stream(folder, ".");
    if (!stream)
        return -errno;

    DIR_EACH (entry, stream) {
        char name[NAME_LENGTH_MAX + 1];

        SnapshotKind kind = snapshot_entry_parse(entry->d_name, name);
        bool may_read = kind == SNAPSHOT_NAMED || kind == SNAPSHOT_FORK;
        if (kind != SNAPSHOT_PAUSED && (!may_read || search->writers_only))
            continue;
        int r = add_uses_of_saved_guest(search, folder, name, kind);
        if (r < 0)
            return r;
    }
    return 0;
}

/* A job ends without the lock, and only once its pause is stored. So the jobs must be searched first. */
static int search_all(const Search *search, int folder) {
    int r = search_jobs(search);
    if (r < 0)
        return r;
    return search_saved_guests(search, folder);
}

int volume_uses_list(int folder, json_t *uses) {
    return search_all(&(Search){.uses = uses}, folder);
}

bool volume_use_is_of(const json_t *use, uid_t owner, const char *name) {
    if (json_get_number(use, "owner", UINT32_MAX) != owner)
        return false;
    return str_equal(json_get_text(use, "volume", ""), name);
}

static bool has_kind(const json_t *use, const char *kind) {
    return str_equal(json_get_text(use, "kind", ""), kind);
}

/* A teardown removes JOB_MACHINE before the mark. A job that is still starting lacks that file as well. */
static bool may_end_soon(const json_t *use) {
    const char *name = json_get_text(use, "name", "");
    struct stat st;

    if (!has_kind(use, KIND_RUNNING))
        return false;
    if (lstat(saves_path(name, MARK_ENDING).text, &st) == 0)
        return true;
    return lstat(job_path(SBX_JOBS_DIR, name, JOB_MACHINE).text, &st) < 0;
}

static int refuse_for(const json_t *use, int code, Error *error) {
    const char *volume = json_get_text(use, "volume", ""), *name = json_get_text(use, "name", "");
    const char *how = json_get_flag(use, "read_only") ? "read-only" : "for writing";

    if (has_kind(use, snapshot_kind_name(SNAPSHOT_NAMED)))
        error_set(error, code, "the snapshot %s has the volume %s mounted read-only; remove that first", name,
                  volume);
    else if (has_kind(use, snapshot_kind_name(SNAPSHOT_FORK)))
        error_set(error, code, "a fork that is under way has the volume %s mounted read-only", volume);
    else
        error_set(error, code, "the %ssandbox %s has the volume %s mounted %s; stop that first",
                  has_kind(use, KIND_RUNNING) ? "" : "paused ", name, volume, how);
    return error_reason(error, code, "volume_in_use");
}

static bool belongs_to_job(const json_t *use, const char *job) {
    if (!has_kind(use, KIND_RUNNING) && !has_kind(use, snapshot_kind_name(SNAPSHOT_PAUSED)))
        return false;
    return str_equal(json_get_text(use, "name", ""), job);
}

int volume_check_free(uid_t owner, const char *name, bool read_only, const char *job, Error *error) {
    auto_json json_t *uses = json_array();
    const json_t *use, *ending = NULL;
    size_t i;

    auto_close int folder = dir_open(AT_FDCWD, volume_path(owner, name, "..").text);
    if (folder == -ENOENT)
        return volume_missing(name, error);
    int r = folder < 0 ? folder : search_all(&(Search){.writers_only = read_only, .uses = uses}, folder);
    if (r < 0)
        return error_system(error, r, "cannot find out who uses the volume %s", name);

    json_array_foreach (uses, i, use) {
        if (!volume_use_is_of(use, owner, name) || belongs_to_job(use, job))
            continue;
        if (!may_end_soon(use))
            return refuse_for(use, EBUSY, error);
        ending = use;
    }
    return ending ? refuse_for(ending, EAGAIN, error) : 0;
}

static int check_attachment(const json_t *attachment, const char *job, Error *error) {
    uid_t owner = (uid_t)json_get_number(attachment, "owner", UINT32_MAX);
    const char *name = json_get_text(attachment, "name", "");
    auto_json json_t *record = NULL;

    int r = volume_read_of_user(owner, name, &record, error);
    if (r < 0)
        return r;
    if (!json_equal(json_object_get(record, "created_usec"), json_object_get(attachment, "created_usec")))
        return volume_replaced(name, error);
    return volume_check_free(owner, name, json_get_flag(attachment, "read_only"), job, error);
}

int attachments_check_free(const json_t *attachments, const char *job, Error *error) {
    const json_t *attachment;
    size_t i;

    json_array_foreach (attachments, i, attachment) {
        if (!holds_volume(attachment))
            continue;
        int r = check_attachment(attachment, job, error);
        if (r < 0)
            return r;
    }
    return 0;
}

int attachments_check_ready(const json_t *attachments, const char *job, Error *error) {
    const json_t *attachment;
    size_t i;

    int r = attachments_check_free(attachments, job, error);
    if (r < 0)
        return r;
    json_array_foreach (attachments, i, attachment) {
        if (attachment_drive_is_writable(attachment) || attachment_is_imported(attachment))
            continue;
        if (!attachment_needs_recovery(attachment))
            continue;
        error_set(error, EAGAIN, "another sandbox has just written to the volume %s; try again",
                  json_get_text(attachment, "name", ""));
        return error_reason(error, EAGAIN, "volume_in_use");
    }
    return 0;
}

bool volumes_allow_hand_out(const char *member) {
    auto_json json_t *file = NULL;

    int r = job_read_file(member, JOB_VOLUMES, &file);
    if (r < 0)
        return r == -ENOENT;
    return attachments_check_ready(json_object_get(file, MACHINE_VOLUMES), member, &(Error){0}) >= 0;
}
