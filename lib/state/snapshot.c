#include "snapshot.h"

#include "file.h"
#include "paths.h"
#include "settings.h"
#include "stored-labels.h"
#include "volume.h"

const char *const part_names[PART_COUNT] = {
    [PART_STATE] = "state",           [PART_MEMORY] = "memory",
    [PART_SCRATCH] = "scratch.img",   [PART_WORKSPACE] = "workspace.img",
    [PART_EXECUTIONS] = "executions", [PART_SANDBOX] = "sandbox.json",
    [PART_BASE] = "base.erofs",
};

static const Part export_order[PART_COUNT] = {
    PART_STATE, PART_MEMORY, PART_SCRATCH, PART_WORKSPACE, PART_EXECUTIONS, PART_SANDBOX, PART_BASE,
};

static const char *const kind_names[SNAPSHOT_KIND_COUNT] = {
    [SNAPSHOT_NAMED] = "snapshot", [SNAPSHOT_PAUSED] = "paused", [SNAPSHOT_FORK] = "fork",
    [SNAPSHOT_IMAGE] = "image",    [SNAPSHOT_VOLUME] = "volume",
};

Formatted export_file_name(size_t index) {
    Formatted name;

    if (index >= PART_COUNT)
        return volume_drive_name(index - PART_COUNT);
    snprintf(name.text, sizeof name.text, "%s", part_names[export_order[index]]);
    return name;
}

const char *snapshot_kind_name(SnapshotKind kind) {
    return kind_names[kind];
}

SnapshotKind snapshot_kind_from_name(const char *name) {
    for (SnapshotKind kind = 0; kind < SNAPSHOT_KIND_COUNT; kind++)
        if (str_equal(kind_names[kind], name))
            return kind;
    return SNAPSHOT_KIND_COUNT;
}

int snapshot_name_check(const char *name, Error *error) {
    if (name_valid(name))
        return 0;
    error_set(error, EINVAL, "'%.100s' is not a snapshot's name; " NAME_RULE, name);
    return error_reason(error, EINVAL, "bad_request");
}

JobPath snapshot_entry(const char *name, SnapshotKind kind) {
    JobPath entry;
    snprintf(entry.text, sizeof entry.text, "%s.%s", name, kind_names[kind]);
    return entry;
}

SnapshotKind snapshot_entry_parse(const char *entry, char ret_name[static NAME_LENGTH_MAX + 1]) {
    const char *suffix = strrchr(entry, '.');

    if (!suffix || !job_name_from_entry(entry, suffix, ret_name))
        return SNAPSHOT_KIND_COUNT;
    return snapshot_kind_from_name(suffix + 1);
}

JobPath saves_path(const char *job, const char *file) {
    if (job_is_template(job))
        return job_path(SBX_TEMPLATES_DIR "/" SAVES_DIR, job, file);
    return job_path(SBX_SNAPSHOTS_DIR "/" SAVES_DIR, job, file);
}

static int record_damaged(int code, Error *error) {
    code = error_system(error, code, "its record is damaged");
    return error_reason(error, code, "bad_snapshot");
}

int snapshot_read(int snapshot, json_t **ret, Error *error) {
    auto_json json_t *info = NULL;
    struct stat uses;

    int r = json_read_file(snapshot, SNAPSHOT_INFO, &info);
    if (r < 0)
        return record_damaged(r, error);
    if (json_get_number(info, "format", 0) > SNAPSHOT_FORMAT) {
        error_set(error, EPROTO, "it is from a newer sbx; upgrade this one to use it");
        return error_reason(error, EPROTO, "incompatible");
    }
    if (fstatat(snapshot, SNAPSHOT_USES, &uses, 0) < 0)
        return record_damaged(errno, error);
    if (json_object_set_new(info, "uses", json_integer(uses.st_size)) < 0)
        return error_oom(error);
    *ret = TAKE(info);
    return 0;
}

bool snapshot_is_disks_only(int snapshot) {
    struct stat state;

    return fstatat(snapshot, part_names[PART_STATE], &state, 0) == 0 && state.st_size == 0;
}

bool snapshot_has_changes(int snapshot) {
    return faccessat(snapshot, SNAPSHOT_CHANGES, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

int snapshot_format(int snapshot, const json_t *info) {
    const json_t *settings = json_object_get(json_object_get(info, "machine"), "settings");

    if (json_object_get(json_object_get(info, "machine"), MACHINE_VOLUMES))
        return SNAPSHOT_FORMAT;
    /* Release 0.1.0 would ignore a deny list, and let the guest reach what is on it. */
    if (snapshot_is_disks_only(snapshot) || json_object_get(settings, key_name(KEY_DENY)))
        return SNAPSHOT_FORMAT_DISKS_OR_DENY;
    return SNAPSHOT_FORMAT_FIRST;
}

bool snapshot_has_uses_left(const json_t *info) {
    return json_get_number(info, "uses", 0) < json_get_number(info, "uses_max", UINT64_MAX);
}

uint64_t snapshot_size(int snapshot) {
    uint64_t size = volume_bytes_in(snapshot);
    bool has_changes = snapshot_has_changes(snapshot);
    struct stat st;

    PART_EACH (part, PARTS_OF_SUPERVISOR) {
        const char *name = part == PART_MEMORY && has_changes ? SNAPSHOT_CHANGES : part_names[part];
        if (fstatat(snapshot, name, &st, 0) == 0)
            size += (uint64_t)st.st_blocks * S_BLKSIZE;
    }
    return size;
}

int snapshot_list(int folder, SnapshotKind kind, json_t *list) {
    auto_closedir DIR *stream = dir_stream(folder, ".");
    auto_strv char **names = NULL;

    DIR_EACH (entry, stream) {
        char name[NAME_LENGTH_MAX + 1];
        if (!job_name_from_entry(entry->d_name, snapshot_entry("", kind).text, name))
            continue;
        if (strv_add(&names, name) < 0)
            return -ENOMEM;
    }
    strv_sort(names);
    STRV_EACH (name, names) {
        auto_close int snapshot = dir_open(folder, snapshot_entry(*name, kind).text);
        auto_json json_t *info = NULL;
        Error error = {0};

        /* A damaged snapshot is listed too, so that its owner knows to remove it. */
        if (snapshot_read(snapshot, &info, &error) < 0)
            info = json_pack("{s:s,s:s}", "name", *name, "problem", error.message);
        if (json_object_set_new(info, "size_bytes", json_integer((json_int_t)snapshot_size(snapshot))) < 0)
            return -ENOMEM;
        if (kind == SNAPSHOT_PAUSED)
            stored_labels_add_from_snapshot(snapshot, info);
        if (json_array_append(list, info) < 0)
            return -ENOMEM;
    }
    return 0;
}

int snapshot_missing(const char *name, SnapshotKind kind, Error *error) {
    if (kind == SNAPSHOT_PAUSED) {
        error_set(error, ENOENT, "you have no paused sandbox named %s; sbxctl list shows yours", name);
        return error_reason(error, ENOENT, "no_sandbox");
    }
    /* The user never named a fork's saved state, which lasts only while sbx-launch holds it. */
    if (kind == SNAPSHOT_FORK) {
        error_set(error, ENOENT, "sbx-launch has ended, and the fork's saved state with it; fork again");
        return error_reason(error, ENOENT, "unresponsive");
    }
    error_set(error, ENOENT, "you have no snapshot named %s; sbxctl snapshot list shows yours", name);
    return error_reason(error, ENOENT, "no_snapshot");
}

int snapshot_name_taken(const char *name, Error *error) {
    error_set(error, EEXIST, "you have a snapshot named %s already; remove it, or choose another name", name);
    return error_reason(error, EEXIST, "name_in_use");
}
