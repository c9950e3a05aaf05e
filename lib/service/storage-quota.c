/* The quota in bytes, for what the API and the worker store. */
#include "storage-quota.h"

#include "build-cache.h"
#include "build-uploads.h"
#include "built-image.h"
#include "client-storage.h"
#include "named-lock.h"
#include "paths.h"
#include "registry.h"
#include "storage-count.h"
#include "task-store.h"

/* A tenant's saves are stored one at a time. A supervisor holds a paused guest for 30 minutes. */
#define SAVE_TURN_TIMEOUT (20 * MINUTE)
#define RECOUNT_TIMEOUT (10 * SECOND)
/* A count takes time in proportion to the number of tasks, so removing a small one does not cause one. */
#define RECOUNT_ABOVE (64 * KIB)
#define FORK_PREFIX_LENGTH 24

Account account_of_request(const Request *request) {
    return (Account){request->service, request->caller.tenant, request->caller.rights};
}

int account_lock(const Account *account, usec_t timeout, Error *error) {
    int lock = lock_take(account->service->folder, "submission", account->name, timeout);
    if (lock < 0)
        return refuse(error, "in_progress", "too many of your tasks and saves are being stored at once");
    return lock;
}

static uint64_t limit_of_key(const Service *service, const json_t *rights) {
    const json_t *mib = json_object_get(rights, "max_storage_mib");

    if (!mib)
        return service_setting(service, KEY_MAX_STORAGE_PER_TENANT);
    return (uint64_t)json_number_value(mib) * MIB;
}

static int find_tenant_limit(const Account *account, Sql *registry, uint64_t *ret, Error *error) {
    auto_json json_t *keys = NULL;
    uint64_t limit = 0;
    const json_t *key;
    size_t i;

    if (account->rights) {
        *ret = limit_of_key(account->service, account->rights);
        return 0;
    }
    /* A sandbox can still pause itself after its tenant's last key was revoked. That must not lift the limit.
     */
    int count = sql_rows(registry, &keys, error,
                         "SELECT rights FROM keys WHERE tenant = $1 AND (revoked IS NULL OR NOT EXISTS "
                         "(SELECT 1 FROM keys WHERE tenant = $1 AND revoked IS NULL))",
                         SQL_TEXT(account->name));
    if (count < 0)
        return count;
    json_array_foreach (keys, i, key) {
        auto_json json_t *rights = sql_json(key, "rights");
        uint64_t own = limit_of_key(account->service, rights);
        limit = MAX(limit, own);
    }
    *ret = count > 0 ? limit : limit_of_key(account->service, NULL);
    return 0;
}

static ForkName fork_prefix(const char *tenant) {
    ForkName prefix;

    snprintf(prefix.text, sizeof prefix.text, "%.*s-", FORK_PREFIX_LENGTH, hash_texts("fork", tenant).text);
    return prefix;
}

ForkName storage_fork_name(const Request *request) {
    ForkName name;

    snprintf(name.text, sizeof name.text, "%.32s%s", fork_prefix(request->caller.tenant).text, request->id);
    return name;
}

/* Which of the API's saved guests are one tenant's. */
typedef struct Belongings {
    const json_t *names; /* a set of the names of its sandboxes, snapshots and images */
    const char *tenant;
    ForkName fork_prefix;
    const char *replaced_pause; /* a pause that is about to be replaced, or NULL */
    json_t *memory_images;      /* If not NULL, the images of memory that were counted are appended. */
} Belongings;

static bool belongs(const char *name, SnapshotKind kind, const void *userdata) {
    const Belongings *belongings = userdata;

    if (kind == SNAPSHOT_FORK)
        return text_after(name, belongings->fork_prefix.text) != NULL;
    if (kind == SNAPSHOT_PAUSED && belongings->replaced_pause && str_equal(name, belongings->replaced_pause))
        return false;
    if (kind == SNAPSHOT_NAMED && build_cache_belongs_to(name, belongings->tenant))
        return true;
    /* The name of a started guest begins with its image's id. */
    if (built_image_has_id(name))
        return json_object_getn(belongings->names, name, IMAGE_ID_LENGTH) != NULL;
    return json_object_get(belongings->names, name) != NULL;
}

static int read_names(Sql *registry, const char *tenant, json_t *names, Error *error) {
    auto_json json_t *rows = NULL;
    const json_t *row;
    size_t i;

    int r = sql_rows(registry, &rows, error, "SELECT name FROM resources WHERE tenant = $1 AND ended IS NULL",
                     SQL_TEXT(tenant));
    if (r < 0)
        return r;
    json_array_foreach (rows, i, row)
        if (json_object_set_new(names, json_get_text(row, "name", ""), json_true()) < 0)
            return error_oom(error);
    return 0;
}

static int measure_belongings(const Belongings *belongings, Storage *ret, Error *error) {
    ON_EXIT(storage_count_done) StorageCount count = {0};

    auto_close int folder = client_open_own_snapshots(error);
    if (folder < 0)
        return folder;
    if (storage_count_begin(&count, SBX_IMAGES_DIR) < 0)
        return error_oom(error);
    int r = storage_count_folder(&count, folder, belongs, belongings);
    if (r >= 0 && belongings->memory_images)
        r = storage_count_list_memory(&count, belongings->memory_images);
    if (r < 0)
        return error_system(error, r, "cannot measure your snapshots");
    *ret = count.storage;
    return 0;
}

static int count_saves_of_tenant(const Account *account, const char *replaced_pause, json_t *memory_images,
                                 Storage *ret, Error *error) {
    auto_json json_t *names = json_object();
    Storage storage = {0};
    Sql *registry;

    int r = registry_open(account->service, &registry, error);
    if (r < 0)
        return r;
    r = read_names(registry, account->name, names, error);
    if (r < 0)
        return r;
    /* A failed build leaves a cache, which has no row. */
    int builders = sql_run(registry, error, "SELECT 1 FROM keys WHERE tenant = $1 AND rights ->> 'build'",
                           SQL_TEXT(account->name));
    if (builders < 0)
        return builders;
    /* A fork has rows too, for its clones. So a tenant that only has tasks costs sbx-launch nothing. */
    if (json_object_size(names) > 0 || builders > 0) {
        r = measure_belongings(
            &(Belongings){names, account->name, fork_prefix(account->name), replaced_pause, memory_images},
            &storage, error);
        if (r < 0)
            return r;
    }
    storage.bytes[STORAGE_IMAGES] += build_uploads_measure(account->service, account->name);
    r = find_tenant_limit(account, registry, &storage.limit, error);
    if (r < 0)
        return r;
    *ret = storage;
    return 0;
}

/* Gives the limit, and all kinds but the tasks. */
static int count_saves(const Account *account, Storage *ret, Error *error) {
    Storage storage = {0};
    uid_t uid;

    if (!account_is_user(account->name))
        return count_saves_of_tenant(account, NULL, NULL, ret, error);
    if (account_find_uid(account->name, &uid)) {
        int r = client_ask_storage(uid, &storage, error);
        if (r < 0)
            return r;
    }
    storage.bytes[STORAGE_TASKS] = 0;
    storage.limit = service_setting(account->service, KEY_MAX_STORAGE_PER_USER);
    *ret = storage;
    return 0;
}

static bool tasks_are_on_this_host(const Service *service) {
    return !service->host.of[KEY_TASK_STORE].text;
}

/* This has a connection of its own, because the service refuses one if a setting for tasks is wrong. That
 * must not stop a snapshot. */
static int count_tasks(const Account *account, uint64_t *ret, Error *error) {
    const Service *service = account->service;
    auto_sql Sql store = {0};

    if (!tasks_are_on_this_host(service) || !tasks_exist(service->folder, &service->host)) {
        *ret = 0;
        return 0;
    }
    int r = tasks_open_in(service->folder, &service->host, &store, error);
    if (r < 0)
        return r;
    return task_tenant_all_bytes(&store, account->name, ret, error);
}

static int read_tally(const Account *account, uint64_t *ret, Error *error) {
    if (tally_read(account->service->folder, account->name, STORAGE_TASKS, ret) >= 0)
        return 0;
    return count_tasks(account, ret, error);
}

static int write_tally(const Account *account, uint64_t bytes, Error *error) {
    int r = tally_write(account->service->folder, account->name, STORAGE_TASKS, bytes);
    if (r >= 0)
        return 0;
    error_system(error, r, "cannot write to %s", account->service->folder);
    return error_reason(error, r, r == -ENOSPC ? "no_space" : "host_error");
}

int account_count(const Account *account, Storage *ret, Error *error) {
    Storage storage = {0};

    int r = count_saves(account, &storage, error);
    if (r < 0)
        return r;
    r = count_tasks(account, &storage.bytes[STORAGE_TASKS], error);
    if (r < 0)
        return r;
    *ret = storage;
    return 0;
}

int account_room_for_task(const Account *account, uint64_t enough, uint64_t *ret, Error *error) {
    Storage storage = {.limit = FOREVER};
    int r;

    if (tasks_are_on_this_host(account->service)) {
        r = count_saves(account, &storage, error);
        if (r < 0)
            return r;
        r = read_tally(account, &storage.bytes[STORAGE_TASKS], error);
        if (r < 0)
            return r;
    }
    if (storage_room(&storage) < enough) {
        r = count_tasks(account, &storage.bytes[STORAGE_TASKS], error);
        if (r < 0)
            return r;
    }
    *ret = storage_room(&storage);
    return 0;
}

int account_overdraw_task(const Account *account, uint64_t bytes, Error *error) {
    uint64_t tally = 0;

    if (!tasks_are_on_this_host(account->service))
        return 0;
    int r = read_tally(account, &tally, error);
    if (r < 0)
        return r;
    return write_tally(account, tally + bytes, error);
}

/* The tally may be too high, so only a fresh count can refuse. */
static int recount_and_charge(const Account *account, Storage *storage, uint64_t bytes, Error *error) {
    const char *limit_name =
        account_is_user(account->name) ? "MaxStoragePerUser= in " SBX_HOST_CONF : "the key's limit";
    uint64_t *tasks = &storage->bytes[STORAGE_TASKS];

    int r = count_tasks(account, tasks, error);
    if (r < 0)
        return r;
    r = storage_check(storage, bytes, limit_name, error);
    if (r < 0) {
        (void)write_tally(account, *tasks, &(Error){0});
        return r;
    }
    return write_tally(account, *tasks + bytes, error);
}

int account_charge_task(const Account *account, uint64_t bytes, Error *error) {
    Storage storage = {0};
    uint64_t tally = 0;

    if (!tasks_are_on_this_host(account->service))
        return 0;
    int r = read_tally(account, &tally, error);
    if (r < 0)
        return r;
    /* The tally goes first. Then either sbx-launch sees it, or the count below sees sbx-launch's snapshot. */
    r = write_tally(account, tally + bytes, error);
    if (r < 0)
        return r;
    r = count_saves(account, &storage, error);
    if (r < 0) {
        (void)write_tally(account, tally, &(Error){0});
        return r;
    }
    storage.bytes[STORAGE_TASKS] = tally;
    if (bytes <= storage_room(&storage))
        return 0;
    return recount_and_charge(account, &storage, bytes, error);
}

/* Only sbx-launch takes a tally at its word, and it reads only those of users. */
void account_note_freed(const Account *account, uint64_t bytes) {
    Error ignored = {0};
    uint64_t tasks = 0;

    if (bytes <= RECOUNT_ABOVE || !account_is_user(account->name))
        return;
    auto_close int lock = account_lock(account, RECOUNT_TIMEOUT, &ignored);
    if (lock >= 0 && count_tasks(account, &tasks, &ignored) >= 0)
        (void)write_tally(account, tasks, &ignored);
}

void accounts_note_expiry(Service *service) {
    auto_strv char **names = NULL;

    (void)tally_list(service->folder, STORAGE_TASKS, &names);
    STRV_EACH (name, names)
        account_note_freed(&(Account){service, *name}, UINT64_MAX);
}

SaveTurn save_turn_new(const Request *request) {
    return (SaveTurn){.account = account_of_request(request), .lock = -1};
}

void save_turn_release(void *turn) {
    save_turn_done(turn);
}

void save_turn_done(SaveTurn *turn) {
    fd_close(&turn->lock);
}

/* Only the host knows how large the save has become, so it is sent the tenant's figures, and decides. */
int save_turn_take(void *userdata, json_t *keep, Error *error) {
    SaveTurn *turn = userdata;
    Storage storage = {0};

    turn->lock = account_lock(&turn->account, SAVE_TURN_TIMEOUT, error);
    if (turn->lock < 0)
        return turn->lock;
    auto_json json_t *memory_images = json_array();
    int r = count_saves_of_tenant(&turn->account, turn->replaced_pause, memory_images, &storage, error);
    if (r < 0)
        return r;
    r = count_tasks(&turn->account, &storage.bytes[STORAGE_TASKS], error);
    if (r < 0)
        return r;
    if (json_object_set_new(keep, "tenant", storage_to_json(&storage)) < 0)
        return error_oom(error);
    if (json_object_set(json_object_get(keep, "tenant"), "memory_images", memory_images) < 0)
        return error_oom(error);
    return 0;
}

int storage_save(Request *request, const SaveRequest *save, int *ret_hold, Error *error) {
    Connection *connection = &request->target.connection;
    ON_EXIT(save_turn_done) SaveTurn turn = save_turn_new(request);
    SaveRequest within_quota = *save;

    /* A sandbox that was resumed still has its last pause, which sbx-launch removes to store the next. */
    if (save->kind == SNAPSHOT_PAUSED)
        turn.replaced_pause = connection->name;
    within_quota.before_keep = save_turn_take;
    within_quota.userdata = &turn;
    return client_save(connection, &within_quota, ret_hold, error);
}

static int save_for_request(void *request, const SaveRequest *save, int *ret_hold, Error *error) {
    return storage_save(request, save, ret_hold, error);
}

Saver storage_saver(Request *request) {
    return (Saver){save_for_request, request};
}
