/* Makes, lists and removes volumes, through sbx-launch. client-volume-access.c reaches their files. */
#include "client-volume.h"

#include <poll.h>

#include "client-ask.h"
#include "client-claim.h"
#include "client-storage.h"
#include "file.h"
#include "paths.h"
#include "process.h"
#include "volume-use.h"

/* How long a removal waits for a sandbox that has the volume and is ending. */
#define ENDING_USER_TIMEOUT (2 * MINUTE)
#define ENDING_USER_POLL (50 * MSEC)

static int ask_store(const LaunchRequest *request, Error *error) {
    auto_connection Connection unnamed = CONNECTION_NONE;

    int r = client_ask(&unnamed, request, error);
    if (r < 0 && str_equal(error->message, "unknown request"))
        return error_set(error, r,
                         "sbx-launch is from before the upgrade, and has no volumes; try again when it has "
                         "been idle for a minute, or run systemctl restart sbx-launch.service");
    return r;
}

/* This spares the work of making a disk that is sure to be refused. sbx-launch checks again. */
static int check_name_is_free(const char *name, Error *error) {
    auto_close int folder = client_open_own_snapshots(error);
    if (folder < 0)
        return folder;
    if (faccessat(folder, snapshot_entry(name, SNAPSHOT_VOLUME).text, F_OK, 0) == 0)
        return volume_name_taken(name, error);
    return 0;
}

/* Returns a descriptor of the disk. The client makes it with its own rights, so that root never opens a path
 * that a caller named. */
static int bake(const char *folder, uint64_t size, Error *error) {
    auto_free char *output = NULL;

    auto_close int disk = client_temporary_file(error);
    if (disk < 0)
        return disk;
    if (ftruncate(disk, (off_t)size) < 0)
        return error_system(error, errno, "cannot make a temporary disk; set TMPDIR to another folder");
    int code = process_run((char *[]){SBX_BAKE, "volume", (char *)folder, NULL}, disk, &output);
    if (code == 0)
        return take_fd(&disk);

    error_set(error, EINVAL, "%s: %s", folder ?: "cannot make the volume",
              output && output[0] ? output : "making the disk was cut short");
    return error_reason(error, EINVAL, code == BAKE_EXIT_NO_SPACE ? "no_space" : "bad_volume");
}

int client_create_volume(const VolumeRequest *request, Error *error) {
    uint64_t size = request->size > VOLUME_SIZE_MAX ? request->size : roundup(request->size, MIB);
    struct stat st;

    int r = volume_name_check(request->name, error);
    if (r >= 0 && size > 0)
        r = volume_size_check(size, error);
    if (r < 0)
        return r;
    r = check_name_is_free(request->name, error);
    if (r < 0)
        return r;
    auto_close int disk = bake(request->folder, size, error);
    if (disk < 0)
        return disk;
    if (fstat(disk, &st) < 0)
        return error_system(error, errno, "cannot look at the volume's disk");

    auto_json json_t *keep =
        json_pack("{s:s,s:I}", "snapshot", request->name, "size_bytes", (json_int_t)st.st_size);
    if (!keep)
        return error_oom(error);
    if (request->before_keep) {
        r = request->before_keep(request->userdata, keep, error);
        if (r < 0)
            return r;
    }
    return ask_store(&(LaunchRequest){.verb = "create_volume", .arguments = TAKE(keep), .passed_fd = &disk},
                     error);
}

static json_t *users_of(const json_t *uses, uid_t owner, const char *name) {
    json_t *users = json_array();
    const json_t *use;
    size_t i;

    json_array_foreach (uses, i, use)
        if (volume_use_is_of(use, owner, name))
            json_array_append_new(users, json_pack("{s:O,s:O,s:O}", "kind", json_object_get(use, "kind"),
                                                   "name", json_object_get(use, "name"), "read_only",
                                                   json_object_get(use, "read_only")));
    return users;
}

/* A damaged volume is described too, so that its owner knows to remove it. */
static json_t *describe(int volume, uid_t owner, const char *name, const json_t *uses) {
    auto_json json_t *record = NULL;
    Error error = {0};

    const char *problem = volume_read(volume, &record, &error) < 0 ? error.message : NULL;
    return json_pack("{s:s,s:I,s:I,s:I,s:o,s:s*}", "name", name, "owner", (json_int_t)owner, "created_usec",
                     (json_int_t)json_get_number(record, "created_usec", 0), "size_bytes",
                     (json_int_t)json_get_number(record, "size_bytes", 0), "users",
                     users_of(uses, owner, name), "problem", problem);
}

static int list_names(int folder, char ***names) {
    auto_closedir DIR *stream = dir_stream(folder, ".");
    if (!stream)
        return -errno;

    DIR_EACH (entry, stream) {
        char name[NAME_LENGTH_MAX + 1];

        if (!job_name_from_entry(entry->d_name, snapshot_entry("", SNAPSHOT_VOLUME).text, name))
            continue;
        if (strv_add(names, name) < 0)
            return -ENOMEM;
    }
    strv_sort(*names);
    return 0;
}

static int list_of_owner(int folder, uid_t owner, json_t *list) {
    auto_json json_t *uses = json_array();
    auto_strv char **names = NULL;

    int r = list_names(folder, &names);
    if (r < 0 || !names)
        return r;
    r = volume_uses_list(folder, uses);
    if (r < 0)
        return r;
    STRV_EACH (name, names) {
        auto_close int volume = dir_open(folder, snapshot_entry(*name, SNAPSHOT_VOLUME).text);
        if (volume == -ENOENT)
            continue;
        if (json_array_append_new(list, describe(volume, owner, *name, uses)) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int list_of_all_owners(int own_folder, json_t *list) {
    auto_closedir DIR *owners = dir_stream(own_folder, "..");
    uint64_t owner;

    DIR_EACH (entry, owners) {
        if (!text_to_number(entry->d_name, &owner))
            continue;
        auto_close int folder = dir_open(dirfd(owners), entry->d_name);
        int r = folder < 0 ? folder : list_of_owner(folder, (uid_t)owner, list);
        if (r < 0)
            return r;
    }
    return 0;
}

int client_list_volumes(json_t *list, Error *error) {
    auto_close int folder = client_open_own_snapshots(error);
    if (folder < 0)
        return folder;
    int r = geteuid() == 0 ? list_of_all_owners(folder, list) : list_of_owner(folder, geteuid(), list);
    if (r < 0)
        return error_system(error, r, "cannot list the volumes");
    return 0;
}

int client_describe_volume(const char *name, json_t **ret, Error *error) {
    auto_json json_t *uses = json_array();

    int r = volume_name_check(name, error);
    if (r < 0)
        return r;
    auto_close int folder = client_open_own_snapshots(error);
    if (folder < 0)
        return folder;
    auto_close int volume = dir_open(folder, snapshot_entry(name, SNAPSHOT_VOLUME).text);
    if (volume < 0)
        return volume_missing(name, error);
    r = volume_uses_list(folder, uses);
    if (r < 0)
        return error_system(error, r, "cannot find out who uses the volume %s", name);
    *ret = describe(volume, geteuid(), name, uses);
    return *ret ? 0 : error_oom(error);
}

int client_remove_volume(uid_t owner, const char *name, Error *error) {
    usec_t deadline = now(CLOCK_MONOTONIC) + ENDING_USER_TIMEOUT;

    int r = volume_name_check(name, error);
    if (r < 0)
        return r;
    if (owner != geteuid() && geteuid() != 0) {
        error_set(error, EPERM, "only root may remove another user's volume");
        return error_reason(error, EPERM, "not_allowed");
    }
    for (;;) {
        json_t *arguments = json_pack("{s:s,s:I}", "snapshot", name, "owner", (json_int_t)owner);
        r = ask_store(&(LaunchRequest){.verb = "remove_volume", .arguments = arguments}, error);
        if (r >= 0 || !str_equal(error->reason, "not_ready") || now(CLOCK_MONOTONIC) >= deadline)
            return r;
        *error = (Error){0};
        if (poll(&(struct pollfd){client_interrupt_fd(), POLLIN, 0}, 1, ENDING_USER_POLL / MSEC) > 0)
            return client_interrupted(error);
    }
}
