/* Measures what takes the space in the state folder. It opens folders, and files that root wrote. */
#include "space-measure.h"

#include <pwd.h>

#include "file.h"
#include "paths.h"
#include "slot.h"
#include "snapshot.h"

/* sbx's own trees are a few levels deep. An image that is being built may be deeper. */
#define DEPTH_MAX 64
/* So many fit in one answer to root. The API's further jobs are added up without their names. */
#define NAMED_HOLDINGS_MAX 15000

/* A file with several links counts for the first of these that has it. So a template's memory counts as the
 * template's, and not as a disk of the sandboxes that started from it. */
static const struct {
    const char *member, *path;
} folders[] = {
    {"images_bytes", SBX_IMAGES_DIR},
    {"images_bytes", SBX_IMAGE_COPIES_DIR},
    {"templates_bytes", SBX_TEMPLATES_DIR},
    {"saved_bytes", SBX_SNAPSHOTS_DIR},
    {"api_bytes", SBX_API_DIR},
};

/* `seen` is the set of the files with several links that have been counted. With NULL, none of them counts.
 */
static bool is_first_link(const struct stat *st, json_t *seen) {
    char identity[48];

    if (st->st_nlink == 1 || S_ISDIR(st->st_mode))
        return true;
    if (!seen)
        return false;
    snprintf(identity, sizeof identity, "%ju:%ju", (uintmax_t)st->st_dev, (uintmax_t)st->st_ino);
    if (json_object_get(seen, identity))
        return false;
    (void)json_object_set_new(seen, identity, json_true());
    return true;
}

static uint64_t measure_tree(int dir, const char *path, json_t *seen, unsigned depth) {
    struct stat st;

    if (fstatat(dir, path, &st, AT_SYMLINK_NOFOLLOW) < 0 || !is_first_link(&st, seen))
        return 0;
    uint64_t bytes = (uint64_t)st.st_blocks * S_BLKSIZE;
    if (!S_ISDIR(st.st_mode) || depth == DEPTH_MAX)
        return bytes;

    auto_close int folder = dir_open(dir, path);
    auto_closedir DIR *stream = dir_stream(folder, ".");
    DIR_EACH (entry, stream)
        bytes += measure_tree(folder, entry->d_name, seen, depth + 1);
    return bytes;
}

uint64_t space_exclusive(const char *path) {
    return measure_tree(AT_FDCWD, path, NULL, 0);
}

typedef struct Measurement {
    json_t *seen, *kinds;
    json_t *holdings; /* by owner, and for the API by owner and name */
    uid_t api;
} Measurement;

static void add_bytes(json_t *object, const char *member, uint64_t bytes) {
    uint64_t sum = json_get_number(object, member, 0) + bytes;

    json_object_set_new(object, member, json_integer((json_int_t)sum));
}

static void add_holding(Measurement *measurement, uid_t owner, const char *name, const char *member,
                        uint64_t bytes) {
    char key[NAME_LENGTH_MAX + 16];

    if (owner != measurement->api || json_object_size(measurement->holdings) >= NAMED_HOLDINGS_MAX)
        name = NULL;
    snprintf(key, sizeof key, "%u/%s", owner, name ?: "");
    if (!json_object_get(measurement->holdings, key))
        json_object_set_new(measurement->holdings, key,
                            json_pack("{s:I,s:s*}", "owner", (json_int_t)owner, "name", name));
    add_bytes(json_object_get(measurement->holdings, key), member, bytes);
}

static void measure_job(Measurement *measurement, const char *name) {
    auto_closedir DIR *stream = dir_stream(AT_FDCWD, job_path(SBX_JAILS_DIR, name, "").text);
    Slot slot;

    bool has_owner = slot_read(name, &slot) >= 0 && slot_is_sandbox(&slot);
    DIR_EACH (entry, stream) {
        uint64_t bytes = measure_tree(dirfd(stream), entry->d_name, measurement->seen, 0);
        add_bytes(measurement->kinds, "disks_bytes", bytes);
        if (!has_owner)
            continue;
        /* A user's quota counts the base already. */
        if (slot.owner == measurement->api || !str_equal(entry->d_name, JAIL_BASE))
            add_holding(measurement, slot.owner, name, "disks_bytes", bytes);
    }
}

static void measure_disks(Measurement *measurement) {
    auto_closedir DIR *stream = dir_stream(AT_FDCWD, SBX_JAILS_DIR);

    DIR_EACH (entry, stream) {
        char name[NAME_LENGTH_MAX + 1];

        if (job_name_from_entry(entry->d_name, JOB_SUFFIX, name)) {
            measure_job(measurement, name);
            continue;
        }
        /* The disks of a template that is being built belong to nobody. */
        uint64_t bytes = measure_tree(dirfd(stream), entry->d_name, measurement->seen, 0);
        add_bytes(measurement->kinds, "disks_bytes", bytes);
    }
}

/* The volumes are among the snapshots, and have been counted with them. */
static void set_volumes_apart(json_t *kinds) {
    auto_closedir DIR *owners = dir_stream(AT_FDCWD, SBX_SNAPSHOTS_DIR);
    uint64_t saved = json_get_number(kinds, "saved_bytes", 0), volumes = 0;

    DIR_EACH (owner, owners) {
        auto_closedir DIR *stream = dir_stream(dirfd(owners), owner->d_name);

        DIR_EACH (entry, stream)
            if (text_suffix(entry->d_name, snapshot_entry("", SNAPSHOT_VOLUME).text))
                volumes += measure_tree(dirfd(stream), entry->d_name, NULL, 0);
    }
    add_bytes(kinds, "volumes_bytes", volumes);
    json_object_set_new(kinds, "saved_bytes", json_integer((json_int_t)(saved - MIN(saved, volumes))));
}

static void measure_records(Measurement *measurement) {
    auto_closedir DIR *stream = dir_stream(AT_FDCWD, SBX_RUNS_DIR);

    DIR_EACH (entry, stream) {
        auto_json json_t *info = NULL;

        uint64_t bytes = measure_tree(dirfd(stream), entry->d_name, measurement->seen, 0);
        add_bytes(measurement->kinds, "records_bytes", bytes);
        auto_close int run = dir_open(dirfd(stream), entry->d_name);
        if (!invocation_valid(entry->d_name) || json_read_file(run, RUN_INFO, &info) < 0)
            continue;
        add_holding(measurement, (uid_t)json_get_number(info, "owner", 0), json_get_text(info, "name", NULL),
                    "records_bytes", bytes);
    }
}

int space_measure(json_t *answer, Error *error) {
    auto_json json_t *seen = json_object(), *holdings = json_object(), *list = json_array();
    auto_json json_t *kinds = json_pack("{s:i,s:i}", "disks_bytes", 0, "records_bytes", 0);
    const struct passwd *api = getpwnam(SBX_API_USER);
    Measurement measurement = {seen, kinds, holdings, api ? api->pw_uid : (uid_t)-1};
    const char *key;
    json_t *holding;

    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        /* An admin may have made the folder a link to another file system. */
        auto_close int folder = open(folders[i].path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        add_bytes(kinds, folders[i].member, measure_tree(folder, ".", seen, 0));
    }
    set_volumes_apart(kinds);
    measure_disks(&measurement);
    measure_records(&measurement);

    json_object_foreach (holdings, key, holding)
        json_array_append(list, holding);
    if (json_object_update_new(answer, json_pack("{s:O,s:O}", "kinds", kinds, "holdings", list)) < 0)
        return error_oom(error);
    return 0;
}
