#include "storage-questions.h"

#include "file.h"
#include "paths.h"
#include "storage-count.h"
#include "volume.h"

#define USER_LIMIT_NAME "MaxStoragePerUser= in " SBX_HOST_CONF
/* So many fit in one answer. */
#define OWNERS_MAX 1400

static void count_imported_volumes_of(StorageCount *count, const char *job) {
    auto_json json_t *file = NULL;
    const json_t *attachment;
    size_t i;

    (void)job_read_file(job, JOB_VOLUMES, &file);
    json_array_foreach (json_object_get(file, MACHINE_VOLUMES), i, attachment) {
        JobPath disk = job_path(SBX_JAILS_DIR, job, volume_drive_name(i).text);
        if (attachment_is_linked(attachment))
            count->storage.bytes[STORAGE_RUNNING] += storage_measure_base(count, AT_FDCWD, disk.text);
    }
}

/* A clone keeps the base and the imported volumes of a snapshot that has been removed, and they can have any
 * size. */
static int count_bases_of_running(StorageCount *count, uid_t owner) {
    auto_free Slot *slots = NULL;

    int running = slot_list(&slots);
    if (running < 0)
        return running;
    for (int i = 0; i < running; i++) {
        if (slot_present_owner(&slots[i]) != owner)
            continue;
        JobPath base = job_path(SBX_JAILS_DIR, slots[i].name, JAIL_BASE);
        count->storage.bytes[STORAGE_RUNNING] += storage_measure_base(count, AT_FDCWD, base.text);
        count_imported_volumes_of(count, slots[i].name);
    }
    return 0;
}

static int count_all_kinds(StorageCount *count, uid_t owner) {
    char path[sizeof SBX_SNAPSHOTS_DIR + 16];

    int r = storage_count_begin(count, SBX_IMAGES_DIR);
    if (r < 0)
        return r;
    snprintf(path, sizeof path, SBX_SNAPSHOTS_DIR "/%u", owner);
    auto_close int folder = dir_open(AT_FDCWD, path);
    r = folder < 0 ? folder : storage_count_folder(count, folder, NULL, NULL);
    if (r < 0 && r != -ENOENT)
        return r;
    r = count_bases_of_running(count, owner);
    if (r < 0)
        return r;
    r = tally_read(SBX_API_DIR, account_by_number(owner).text, STORAGE_TASKS,
                   &count->storage.bytes[STORAGE_TASKS]);
    return r == -ENOENT ? 0 : r;
}

static int count_user(const Settings *host, uid_t owner, StorageCount *count, Error *error) {
    int r = count_all_kinds(count, owner);
    if (r < 0)
        return error_system(error, r, "cannot count what is stored in " SBX_STATE_DIR);
    count->storage.limit = host->of[KEY_MAX_STORAGE_PER_USER].number;
    return 0;
}

/* Counts, and refuses if the owner may not have another snapshot of any size. */
static int count_for_one_more(const Settings *host, uid_t owner, StorageCount *count, Error *error) {
    uint64_t most = host->of[KEY_MAX_SNAPSHOTS_PER_USER].number;

    int r = count_user(host, owner, count, error);
    if (r < 0)
        return r;
    if (count->snapshots < most)
        return 0;
    error_set(error, EMLINK,
              "you have your limit of MaxSnapshotsPerUser=%" PRIu64
              " snapshots and paused sandboxes; remove one",
              most);
    return error_reason(error, EMLINK, "over_limit");
}

/* All tenants have the API's uid, and only the API can tell them apart. So it counts, and sends the tenant's
 * figures along. It knows no sooner than this how large the save is. */
static int check_tenant(const json_t *figures, uint64_t size, Error *error) {
    Storage tenant = storage_from_json(figures);

    return storage_check(&tenant, size, "the key's limit", error);
}

int answer_publish(const Settings *host, const json_t *request, Error *error) {
    uid_t owner = (uid_t)json_get_number(request, "owner", UINT32_MAX);
    ON_EXIT(storage_count_done) StorageCount count = {0};

    int r = count_for_one_more(host, owner, &count, error);
    if (r < 0)
        return r;

    auto_close int draft = dir_open(AT_FDCWD, json_get_text(request, "draft", ""));
    if (draft < 0)
        return error_system(error, draft, "cannot measure the saved sandbox");
    /* Each tenant pays for a template's memory, even if another tenant's snapshot has the same. */
    if (uid_is_api(owner))
        storage_count_set_memory(&count,
                                 json_object_get(json_object_get(request, "tenant"), "memory_images"));
    uint64_t size = storage_measure_snapshot(&count, draft);
    if (uid_is_api(owner))
        return check_tenant(json_object_get(request, "tenant"), size, error);
    return storage_check(&count.storage, size, USER_LIMIT_NAME, error);
}

int answer_import_room(const Settings *host, const json_t *request, json_t *answer, Error *error) {
    uid_t owner = (uid_t)json_get_number(request, "caller", UINT32_MAX);
    ON_EXIT(storage_count_done) StorageCount count = {0};

    int r = count_for_one_more(host, owner, &count, error);
    if (r < 0)
        return r;
    bool is_tenant = uid_is_api(owner);
    if (is_tenant)
        count.storage = storage_from_json(json_object_get(request, "tenant"));
    r = storage_check(&count.storage, json_get_number(request, "size", 0),
                      is_tenant ? "the key's limit" : USER_LIMIT_NAME, error);
    if (r < 0)
        return r;
    if (json_object_set_new(answer, "room", json_integer((json_int_t)storage_room(&count.storage))) < 0)
        return error_oom(error);
    return 0;
}

static int list_owners(json_t *answer, Error *error) {
    auto_json json_t *owners = json_array();

    auto_closedir DIR *stream = dir_stream(AT_FDCWD, SBX_SNAPSHOTS_DIR);
    if (!stream)
        return error_system(error, errno, "cannot open " SBX_SNAPSHOTS_DIR);
    DIR_EACH (entry, stream) {
        char *end;

        uid_t owner = (uid_t)strtoul(entry->d_name, &end, 10);
        if (*end != '\0' || uid_is_api(owner))
            continue;
        if (json_array_size(owners) == OWNERS_MAX)
            return error_set(error, E2BIG, "more than %d users have snapshots, which is too many to list",
                             OWNERS_MAX);
        if (json_array_append_new(owners, json_integer(owner)) < 0)
            return error_oom(error);
    }
    if (json_object_set(answer, "owners", owners) < 0)
        return error_oom(error);
    return 0;
}

int answer_storage(const Settings *host, const json_t *request, json_t *answer, Error *error) {
    uid_t caller = (uid_t)json_get_number(request, "caller", UINT32_MAX);
    uid_t owner = (uid_t)json_get_number(request, "owner", caller);
    bool wants_owners = json_get_flag(request, "owners");
    ON_EXIT(storage_count_done) StorageCount count = {0};

    bool may_see_others = caller == 0 || uid_is_api(caller);
    if (!may_see_others && (owner != caller || wants_owners)) {
        error_set(error, EPERM, "only root may see what other users store");
        return error_reason(error, EPERM, "not_allowed");
    }
    if (wants_owners)
        return list_owners(answer, error);

    int r = count_user(host, owner, &count, error);
    if (r < 0)
        return r;
    if (json_object_set_new(answer, "storage", storage_to_json(&count.storage)) < 0)
        return error_oom(error);
    return 0;
}
