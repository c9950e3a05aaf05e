/* Which tenant owns each sandbox and snapshot, and the quotas on their number. */
#include "resource.h"

#include <sodium.h>

#include "client-image.h"
#include "client-launch.h"
#include "client-snapshot.h"
#include "client-volume.h"
#include "format.h"
#include "named-lock.h"
#include "registry.h"
#include "slot.h"
#include "usage-store.h"

/* The row of an ended resource is kept as long as the record of a run is. */
#define ENDED_KEPT (7 * DAY)
#define SWEEP_ONE_IN 64
/* A retry may have to wait for a sweep that is undoing its earlier try. */
#define CREATION_TIMEOUT MINUTE

typedef struct KindInfo {
    const char *name; /* It is stored in the column `kind`. */
    const char *plural;
    const char *id_prefix;
    const char *missing_reason;
    const char *quota;
    SnapshotKind saved_as;
} KindInfo;

static const KindInfo kinds[] = {
    [RESOURCE_SANDBOX] = {"sandbox", "sandboxes", "sb_", "no_sandbox", "max_sandboxes", SNAPSHOT_PAUSED},
    [RESOURCE_SNAPSHOT] = {"snapshot", "snapshots", "snap_", "no_snapshot", "max_snapshots", SNAPSHOT_NAMED},
    [RESOURCE_IMAGE] = {"image", "images", IMAGE_ID_PREFIX, "no_image", "max_snapshots", SNAPSHOT_IMAGE},
    [RESOURCE_VOLUME] = {"volume", "volumes", VOLUME_ID_PREFIX, "no_volume", "max_snapshots",
                         SNAPSHOT_VOLUME},
};

ResourceId resource_id(const Request *request, ResourceKind kind, uint64_t index) {
    TextHash hash = hash_texts(request->idempotency.seed.text, format_count(index).text);
    ResourceId id;

    snprintf(id.text, sizeof id.text, "%s%.24s", kinds[kind].id_prefix, hash.text);
    return id;
}

int resource_find(Request *request, ResourceKind kind, const char *id, json_t **ret_row, Error *error) {
    Sql *sql;

    int r = registry_open(request->service, &sql, error);
    if (r < 0)
        return r;
    r = sql_row(sql, ret_row, error,
                "SELECT * FROM resources WHERE id = $1 AND kind = $2 AND tenant = $3 AND ready", SQL_TEXT(id),
                SQL_TEXT(kinds[kind].name), SQL_TEXT(request->caller.tenant));
    if (r < 0)
        return r;
    if (r == 0)
        return refuse(error, kinds[kind].missing_reason, "you have no %s %s", kinds[kind].name, id);
    return 0;
}

static int update_row(Request *request, const char *statement, const json_t *row, Error *error) {
    Sql *sql;

    int r = registry_open(request->service, &sql, error);
    if (r < 0)
        return r;
    return sql_run(sql, error, statement, SQL_TEXT(json_get_text(row, "id", "")));
}

int resource_mark_ended(Request *request, const json_t *row, Error *error) {
    return update_row(request, "UPDATE resources SET ended = sbx_now() WHERE id = $1 AND ended IS NULL", row,
                      error);
}

int resource_mark_resumed(Request *request, const json_t *row, Error *error) {
    return update_row(request, "UPDATE resources SET started = sbx_now(), ended = NULL WHERE id = $1", row,
                      error);
}

int resource_store_started(Request *request, const json_t *row, Error *error) {
    Sql *sql;

    int r = registry_open(request->service, &sql, error);
    if (r < 0)
        return r;
    return sql_run(sql, error, "UPDATE resources SET started = $2 WHERE id = $1 AND started < $2",
                   SQL_TEXT(json_get_text(row, "id", "")), SQL_NUMBER(json_get_number(row, "started", 0)));
}

/* This and the next function answer yes when they cannot tell, so that a fault never frees quota. */
static bool may_be_running(const char *name) {
    Slot slot;

    int r = slot_read(name, &slot);
    if (r < 0)
        return r != -ENOENT;
    return slot.owner == geteuid();
}

static bool may_be_saved(ResourceKind kind, const char *name) {
    Error error = {0};

    auto_close int saved = client_open_snapshot(name, kinds[kind].saved_as, &error);
    if (saved >= 0)
        return true;
    return !has_reason(&error, kinds[kind].missing_reason) && !has_reason(&error, "no_snapshot");
}

bool resource_may_exist(ResourceKind kind, const char *name) {
    if (kind != RESOURCE_SANDBOX)
        return may_be_saved(kind, name);

    /* A sandbox may be pausing or resuming at this moment. Its unit and its paused state overlap in time, so
     * one of these three checks finds it. */
    if (may_be_running(name))
        return true;
    if (may_be_saved(kind, name))
        return true;
    return may_be_running(name);
}

static int remove_stored(ResourceKind kind, const char *name, Error *error) {
    if (kind == RESOURCE_IMAGE)
        return client_image_remove(name, error);
    if (kind == RESOURCE_VOLUME)
        return client_remove_volume(geteuid(), name, error);
    return client_remove_snapshot(name, error);
}

/* A sandbox that cannot be stopped ends by itself. A snapshot would stay for ever, and belong to no tenant.
 */
static int remove_from_host(ResourceKind kind, const char *name, Error *error) {
    auto_connection Connection connection = CONNECTION_NONE;
    Error failure = {0};

    if (kind == RESOURCE_SANDBOX) {
        if (client_name(&connection, name, &failure) >= 0)
            (void)client_stop(&connection, &failure);
        return 0;
    }
    int r = remove_stored(kind, name, &failure);
    if (r >= 0 || has_reason(&failure, kinds[kind].missing_reason))
        return 0;
    *error = failure;
    return r;
}

/* Removes what an unfinished creation has left. The creation's lock must be held. */
static int undo_creation(Sql *sql, ResourceKind kind, const char *seed, Error *error) {
    auto_json json_t *rows = NULL;
    const json_t *row;
    size_t i;

    int count = sql_rows(sql, &rows, error, "SELECT name FROM resources WHERE creation = $1 AND NOT ready",
                         SQL_TEXT(seed));
    if (count <= 0)
        return count;
    json_array_foreach (rows, i, row) {
        int r = remove_from_host(kind, json_get_text(row, "name", ""), error);
        if (r < 0)
            return r;
    }
    return sql_run(sql, error, "DELETE FROM resources WHERE creation = $1 AND NOT ready", SQL_TEXT(seed));
}

/* If the lock is free, the process that was creating the resource has died. */
static void undo_if_abandoned(const Service *service, Sql *sql, ResourceKind kind, const char *seed) {
    auto_close int lock = lock_take(service->folder, "creation", seed, 0);

    if (lock >= 0)
        (void)undo_creation(sql, kind, seed, &(Error){0});
}

int resource_await_creation(Service *service, const json_t *row, usec_t timeout, Error *error) {
    const char *seed = json_get_text(row, "creation", "");
    Sql *sql;

    int r = registry_open(service, &sql, error);
    if (r < 0)
        return r;
    auto_close int lock = lock_take(service->folder, "creation", seed, timeout);
    if (lock < 0)
        return refuse(error, "in_progress", "the sandbox %s is still starting", json_get_text(row, "id", ""));
    return undo_creation(sql, RESOURCE_SANDBOX, seed, error);
}

int resources_undo_abandoned(Service *service, Error *error) {
    auto_json json_t *rows = NULL;
    const json_t *row;
    size_t i;
    Sql *sql;

    int r = registry_open(service, &sql, error);
    if (r < 0)
        return r;
    r = sql_rows(sql, &rows, error,
                 "SELECT DISTINCT creation, kind FROM resources WHERE ended IS NULL AND NOT ready");
    if (r < 0)
        return r;
    json_array_foreach (rows, i, row)
        for (ResourceKind kind = 0; kind < COUNT_OF(kinds); kind++)
            if (str_equal(json_get_text(row, "kind", ""), kinds[kind].name))
                undo_if_abandoned(service, sql, kind, json_get_text(row, "creation", ""));
    return 0;
}

/* Brings a row up to date, and returns whether its resource is ready and still exists. */
static bool refresh_row(Request *request, Sql *sql, ResourceKind kind, const json_t *row) {
    if (!json_get_number(row, "ready", 0)) {
        undo_if_abandoned(request->service, sql, kind, json_get_text(row, "creation", ""));
        return false;
    }
    if (resource_may_exist(kind, json_get_text(row, "name", "")))
        return true;
    if (kind == RESOURCE_SANDBOX)
        usage_remember(request->service, row);
    (void)resource_mark_ended(request, row, &(Error){0});
    return false;
}

/* Refreshes the caller's rows below the sequence number `before`, until `most` of them are found to exist. */
static int collect_existing(Request *request, ResourceKind kind, int64_t before, uint64_t most,
                            json_t **ret_rows, Error *error) {
    auto_json json_t *rows = NULL, *found = json_array();
    json_t *row;
    size_t i;
    Sql *sql;

    int r = registry_open(request->service, &sql, error);
    if (r < 0)
        return r;
    r = sql_rows(sql, &rows, error,
                 "SELECT * FROM resources WHERE tenant = $1 AND kind = $2 AND ended IS NULL AND seq < $3 "
                 "ORDER BY seq DESC",
                 SQL_TEXT(request->caller.tenant), SQL_TEXT(kinds[kind].name), SQL_NUMBER(before));
    if (r < 0)
        return r;
    json_array_foreach (rows, i, row) {
        if (json_array_size(found) >= most)
            break;
        if (refresh_row(request, sql, kind, row))
            json_array_append(found, row);
    }
    return description_return(TAKE(found), ret_rows, error);
}

int resource_find_alias(Request *request, const char *alias, json_t **ret_row, Error *error) {
    auto_json json_t *rows = NULL;
    json_t *row;
    size_t i;
    Sql *sql;

    int r = registry_open(request->service, &sql, error);
    if (r < 0)
        return r;
    r = sql_rows(sql, &rows, error,
                 "SELECT * FROM resources WHERE tenant = $1 AND alias = $2 AND kind = 'sandbox' AND ended IS "
                 "NULL ORDER BY seq DESC",
                 SQL_TEXT(request->caller.tenant), SQL_TEXT(alias));
    if (r < 0)
        return r;
    json_array_foreach (rows, i, row) {
        if (!refresh_row(request, sql, RESOURCE_SANDBOX, row))
            continue;
        *ret_row = json_incref(row);
        return 1;
    }
    return 0;
}

int resource_recall_alias(Request *request, const char *alias, json_t **ret_row, Error *error) {
    Sql *sql;

    int r = registry_open(request->service, &sql, error);
    if (r < 0)
        return r;
    return sql_row(sql, ret_row, error,
                   "SELECT * FROM resources WHERE tenant = $1 AND alias = $2 AND kind = 'sandbox' AND ready "
                   "AND ended IS NULL "
                   "ORDER BY seq DESC LIMIT 1",
                   SQL_TEXT(request->caller.tenant), SQL_TEXT(alias));
}

int resource_list(Request *request, ResourceKind kind, const Page *page, json_t **ret_rows, Error *error) {
    auto_json json_t *cursor = NULL;

    if (page->after) {
        int r = resource_find(request, kind, page->after, &cursor, error);
        if (r < 0 && has_reason(error, kinds[kind].missing_reason))
            return refuse_cursor(&request->blame, error);
        if (r < 0)
            return r;
    }
    int64_t before = (int64_t)json_get_number(cursor, "seq", INT64_MAX);
    return collect_existing(request, kind, before, page->limit + 1, ret_rows, error);
}

Creation creation_new(Request *request, ResourceKind kind, uint64_t count) {
    return (Creation){.request = request, .kind = kind, .count = count, .lock = -1};
}

static const char *seed_of(const Creation *creation) {
    return creation->request->idempotency.seed.text;
}

static uint64_t quota_of(const Creation *creation) {
    return caller_limit(&creation->request->caller, kinds[creation->kind].quota);
}

static int add_rows_within_quota(const Creation *creation, const char *metadata, Error *error) {
    const char *tenant = creation->request->caller.tenant, *kind = kinds[creation->kind].name;

    /* This is in the same transaction as the rows. So whoever revokes the key afterwards finds them. */
    int r = caller_check_key(creation->request->service, &creation->request->caller, error);
    if (r < 0)
        return r;
    int existing = sql_run(creation->registry, error,
                           "SELECT seq FROM resources WHERE tenant = $1 AND kind = $2 AND ended IS NULL",
                           SQL_TEXT(tenant), SQL_TEXT(kind));
    if (existing < 0)
        return existing;
    if ((uint64_t)existing + creation->count > quota_of(creation))
        return 0;

    for (uint64_t i = 0; i < creation->count; i++) {
        ResourceId id = resource_id(creation->request, creation->kind, i);
        r = sql_run(creation->registry, error,
                    "INSERT INTO resources "
                    "(id, kind, tenant, creation, name, metadata, key, alias, closed, created, started) "
                    "VALUES ($1, $2, $3, $4, $1, $5, $6, $7, $8, sbx_now(), sbx_now())",
                    SQL_TEXT(id.text), SQL_TEXT(kind), SQL_TEXT(tenant), SQL_TEXT(seed_of(creation)),
                    SQL_TEXT(metadata), SQL_TEXT(creation->request->caller.key), SQL_TEXT(creation->alias),
                    SQL_NUMBER(creation->is_closed));
        if (r < 0)
            return r;
    }
    return 1;
}

/* Returns 1 if the rows were added, and 0 if they do not fit. Counting and adding are one transaction, so
 * that concurrent requests cannot exceed the quota together. */
static int try_to_reserve(const Creation *creation, const char *metadata, Error *error) {
    int r = sql_begin(creation->registry, error);
    if (r < 0)
        return r;
    r = add_rows_within_quota(creation, metadata, error);
    return sql_end(creation->registry, r, error);
}

/* Finds out which of the caller's resources have ended, and deletes every tenant's rows that ended long
 * ago. */
static int sweep(const Creation *creation, Error *error) {
    auto_json json_t *existing = NULL;

    int r = collect_existing(creation->request, creation->kind, INT64_MAX, UINT64_MAX, &existing, error);
    if (r < 0)
        return r;
    return sql_run(creation->registry, error, "DELETE FROM resources WHERE ended < $1",
                   SQL_NUMBER(now(CLOCK_REALTIME) - ENDED_KEPT));
}

static int reserve(const Creation *creation, const char *metadata, Error *error) {
    int r;

    /* A sweep is slow, so it runs only when the quota seems full, and now and then to keep the table
     * small. */
    if (randombytes_uniform(SWEEP_ONE_IN) != 0) {
        r = try_to_reserve(creation, metadata, error);
        if (r != 0)
            return r;
    }
    r = sweep(creation, error);
    if (r < 0)
        return r;
    r = try_to_reserve(creation, metadata, error);
    if (r == 0)
        return refuse(error, "quota", "that would pass this key's limit of %" PRIu64 " %s; remove one first",
                      quota_of(creation), kinds[creation->kind].plural);
    return r;
}

/* Returns 1 if an earlier try finished. Otherwise removes what that try left, and returns 0. */
static int settle_earlier_try(const Creation *creation, Error *error) {
    int ready = sql_run(creation->registry, error, "SELECT seq FROM resources WHERE creation = $1 AND ready",
                        SQL_TEXT(seed_of(creation)));
    if (ready < 0)
        return ready;
    if (ready > 0)
        return 1;
    return undo_creation(creation->registry, creation->kind, seed_of(creation), error);
}

int creation_begin(Creation *creation, const json_t *metadata, Error *error) {
    Request *request = creation->request;

    auto_free char *metadata_text = metadata ? json_dumps(metadata, JSON_COMPACT) : strdup("{}");
    if (!metadata_text)
        return error_oom(error);
    int r = registry_open(request->service, &creation->registry, error);
    if (r < 0)
        return r;
    creation->lock = lock_take(request->service->folder, "creation", seed_of(creation), CREATION_TIMEOUT);
    if (creation->lock < 0)
        return refuse(error, "in_progress", "an earlier try of this request is still under way");

    if (request->idempotency.is_retry) {
        r = settle_earlier_try(creation, error);
        if (r != 0)
            return r;
    }
    r = reserve(creation, metadata_text, error);
    if (r < 0)
        return r;
    creation->is_pending = true;
    return 0;
}

int creation_set_name(const Creation *creation, const char *name, Error *error) {
    return sql_run(creation->registry, error, "UPDATE resources SET name = $2 WHERE creation = $1",
                   SQL_TEXT(seed_of(creation)), SQL_TEXT(name));
}

int creation_commit(Creation *creation, Error *error) {
    int r = caller_check_key(creation->request->service, &creation->request->caller, error);
    if (r < 0)
        return r;
    r = sql_run(creation->registry, error,
                "UPDATE resources SET ready = 1, started = sbx_now() WHERE creation = $1",
                SQL_TEXT(seed_of(creation)));
    if (r < 0)
        return r;
    creation->is_pending = false;
    return 0;
}

void creation_done(Creation *creation) {
    if (creation->is_pending)
        (void)undo_creation(creation->registry, creation->kind, seed_of(creation), &(Error){0});
    creation->is_pending = false;
    fd_close(&creation->lock);
}
