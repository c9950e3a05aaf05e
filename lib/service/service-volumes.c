/* On the host, a tenant's volumes belong to the user sbx-api, and each has its id as its name. The tenant's
 * own name for it is the alias of its row. */
#include "service-volumes.h"

#include "client-volume.h"
#include "named-lock.h"
#include "registry.h"
#include "resource.h"
#include "storage-quota.h"
#include "task-store.h"

/* Making a large volume's disk takes a while. */
#define NAME_TIMEOUT (5 * MINUTE)

static int refuse_missing(const char *reference, Error *error) {
    return refuse(error, "no_volume", "you have no volume %s", reference);
}

int volumes_find(Request *request, const char *reference, json_t **ret_row, Error *error) {
    Sql *sql;

    int r = registry_open(request->service, &sql, error);
    if (r < 0)
        return r;
    r = sql_row(sql, ret_row, error,
                "SELECT * FROM resources WHERE tenant = $1 AND kind = 'volume' AND ready AND ended IS NULL "
                "AND (id = $2 OR alias = $2)",
                SQL_TEXT(request->caller.tenant), SQL_TEXT(reference));
    if (r < 0)
        return r;
    return r > 0 ? 0 : refuse_missing(reference, error);
}

/* `user` is as the host describes it. A fork's saved state has no id, and nor has a task's sandbox. */
static int describe_user(Request *request, const json_t *user, json_t *users, Error *error) {
    const char *kind = json_get_text(user, "kind", ""), *name = json_get_text(user, "name", "");
    auto_json json_t *row = NULL;

    int r = sql_row(&request->service->registry, &row, error,
                    "SELECT id FROM resources WHERE name = $1 AND tenant = $2 ORDER BY seq DESC LIMIT 1",
                    SQL_TEXT(name), SQL_TEXT(request->caller.tenant));
    if (r < 0)
        return r;
    json_t *described =
        json_pack("{s:s,s:O*,s:b}", "kind", text_after(name, TASK_PREFIX) ? "task" : kind, "id",
                  json_object_get(row, "id"), "read_only", json_get_flag(user, "read_only"));
    if (json_array_append_new(users, described) < 0)
        return error_oom(error);
    return 0;
}

static int inspect(Request *request, const json_t *row, json_t **ret, Error *error) {
    const char *id = json_get_text(row, "id", "");
    auto_json json_t *volume = NULL, *users = json_array();
    const json_t *user;
    size_t i;

    int r = client_describe_volume(id, &volume, error);
    if (r < 0)
        return r;
    json_array_foreach (json_object_get(volume, "users"), i, user) {
        r = describe_user(request, user, users, error);
        if (r < 0)
            return r;
    }
    json_t *description =
        json_pack("{s:s,s:s,s:s,s:o,s:o,s:I,s:O}", "id", id, "object", "volume", "name",
                  json_get_text(row, "alias", ""), "created", describe_seconds(row, "created"), "metadata",
                  sql_json(row, "metadata"), "size_mib",
                  (json_int_t)(json_get_number(volume, "size_bytes", 0) / MIB), "users", users);
    return description_return(description, ret, error);
}

int volumes_get(Request *request, const char *reference, json_t **ret, Error *error) {
    auto_json json_t *row = NULL;

    int r = volumes_find(request, reference, &row, error);
    if (r < 0)
        return r;
    return inspect(request, row, ret, error);
}

/* An earlier try of this request may have the name. So may the row of a volume that an admin has removed. */
static int check_name_is_free(Request *request, const char *name, Error *error) {
    auto_json json_t *row = NULL;
    Error failure = {0};

    int r = volumes_find(request, name, &row, &failure);
    if (r < 0 && has_reason(&failure, "no_volume"))
        return 0;
    if (r < 0) {
        *error = failure;
        return r;
    }
    if (str_equal(json_get_text(row, "creation", ""), request->idempotency.seed.text))
        return 0;
    if (!resource_may_exist(RESOURCE_VOLUME, json_get_text(row, "name", "")))
        return resource_mark_ended(request, row, error);
    return refuse(error, "volume_exists", "you have a volume named %s already", name);
}

/* The host checks the quota again, but only after the disk has been made. */
static int check_room(Request *request, uint64_t size, Error *error) {
    Account account = account_of_request(request);
    Storage storage;

    int r = account_count(&account, &storage, error);
    if (r < 0)
        return r;
    return storage_check(&storage, size, "the key's limit", error);
}

static int make_on_host(Request *request, const char *id, uint64_t size, Error *error) {
    ON_EXIT(save_turn_done) SaveTurn turn = save_turn_new(request);
    VolumeRequest wanted = {.name = id, .size = size, .before_keep = save_turn_take, .userdata = &turn};

    int r = request_begin_transfer(request, error);
    if (r < 0)
        return r;
    r = check_room(request, size, error);
    if (r < 0)
        return r;
    /* Otherwise a power cut could leave a volume with no owner. */
    r = registry_sync(request->service, error);
    if (r < 0)
        return r;
    return client_create_volume(&wanted, error);
}

static int create_with_name(Request *request, const json_t *order, const char *id, Error *error) {
    auto_creation Creation creation = creation_new(request, RESOURCE_VOLUME, 1);
    const json_t *mib = json_object_get(order, "size_mib");
    uint64_t size = mib ? (uint64_t)json_number_value(mib) * MIB : VOLUME_SIZE_DEFAULT;

    creation.alias = json_get_text(order, "name", "");
    int r = check_name_is_free(request, creation.alias, error);
    if (r < 0)
        return r;
    int exists = creation_begin(&creation, json_object_get(order, "metadata"), error);
    if (exists != 0)
        return exists;
    r = make_on_host(request, id, size, error);
    if (r < 0)
        return r;
    r = creation_commit(&creation, error);
    if (r < 0)
        return r;
    return registry_sync(request->service, error);
}

int volumes_create(Request *request, const json_t *order, json_t **ret, Error *error) {
    const char *name = json_get_text(order, "name", "");
    ResourceId id = resource_id(request, RESOURCE_VOLUME, 0);

    if (text_after(name, VOLUME_ID_PREFIX)) {
        int r = refuse(error, "bad_request", "must not start with " VOLUME_ID_PREFIX ", as ids do");
        return blame_member(&request->blame, "name", r);
    }
    TextHash lock_name = hash_texts(request->caller.tenant, name);
    auto_close int lock = lock_take(request->service->folder, "volume-name", lock_name.text, NAME_TIMEOUT);
    if (lock < 0)
        return refuse(error, "in_progress", "another request is still creating the volume %s", name);
    int r = create_with_name(request, order, id.text, error);
    if (r < 0)
        return r;
    return volumes_get(request, id.text, ret, error);
}

int volumes_list(Request *request, const Page *page, json_t **ret, Error *error) {
    auto_json json_t *rows = NULL, *volumes = json_array();
    const json_t *row;
    size_t i;

    int r = resource_list(request, RESOURCE_VOLUME, page, &rows, error);
    if (r < 0)
        return r;
    json_array_foreach (rows, i, row) {
        json_t *volume = NULL;

        r = inspect(request, row, &volume, error);
        if (r < 0 && !has_reason(error, "no_volume"))
            return r;
        /* A volume may have been deleted since the rows were read. */
        *error = (Error){0};
        if (volume && json_array_append_new(volumes, volume) < 0)
            return error_oom(error);
    }
    return describe_page(page, volumes, ret, error);
}

int volumes_delete(Request *request, const char *reference, json_t **ret, Error *error) {
    auto_json json_t *row = NULL;

    int r = volumes_find(request, reference, &row, error);
    if (r < 0)
        return r;
    const char *id = json_get_text(row, "id", "");
    r = client_remove_volume(geteuid(), id, error);
    if (r < 0 && !has_reason(error, "no_volume"))
        return r;
    *error = (Error){0};
    r = resource_mark_ended(request, row, error);
    if (r < 0)
        return r;
    return description_return(json_pack("{s:s,s:b}", "id", id, "deleted", true), ret, error);
}
