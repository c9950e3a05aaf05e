/* Creating, listing and revoking API keys. */
#include "service-keys.h"

#include "destination.h"
#include "key-stop.h"
#include "order.h"
#include "port-mapping.h"
#include "registry.h"

#define ID_PREFIX "key_"
#define ID_RANDOM_LENGTH 12

static json_t *describe(const json_t *row) {
    return json_pack("{s:O,s:s,s:O,s:O,s:o,s:o*,s:o}", "id", json_object_get(row, "id"), "object", "key",
                     "name", json_object_get(row, "name"), "tenant", json_object_get(row, "tenant"),
                     "created", describe_seconds(row, "created"), "revoked", describe_seconds(row, "revoked"),
                     "rights", sql_json(row, "rights"));
}

static int open_registry_as_root(Request *request, Sql **ret, Error *error) {
    int r = caller_check_root(&request->caller, error);
    if (r < 0)
        return r;
    return registry_open(request->service, ret, error);
}

/* A change to a key is reported only once it would survive a power cut. */
static int sync_and_describe(Request *request, const json_t *row, json_t **ret, Error *error) {
    int r = registry_sync(request->service, error);
    if (r < 0)
        return r;
    return description_return(describe(row), ret, error);
}

static json_t *default_rights(void) {
    return json_pack("{s:i,s:i,s:i,s:i,s:i,s:i,s:i,s:i,s:i,s:[],s:[],s:b,s:b,s:b}", "max_vcpus", 4,
                     "max_memory_mib", 4096, "max_disk_mib", 16384, "max_timeout_seconds", 3600,
                     "max_ttl_seconds", 86400, "max_sandboxes", 32, "max_snapshots", 32, "max_tasks", 10000,
                     "max_rate", 200, "allow", "grants", "metrics", false, "public_ports", false, "build",
                     false);
}

/* The defaults are stored with the key, so that a release with other defaults does not change what it may
 * do. */
static int format_rights(Request *request, const json_t *order, char **ret, Error *error) {
    auto_json json_t *rights = default_rights();
    ON_EXIT(buffer_done) Buffer destinations = {0};

    json_object_update(rights, json_object_get(order, "rights"));
    auto_free char *allow = order_join(json_object_get(rights, "allow"));
    int r = destinations_parse(allow, &destinations, error);
    if (r < 0) {
        error_reason(error, r, "bad_request");
        return blame_member(&request->blame, "rights.allow", r);
    }
    auto_free char *ports = order_join(json_object_get(rights, "max_publish"));
    r = publish_bounds_check(ports ?: "", error);
    if (r < 0) {
        error_reason(error, r, "bad_request");
        return blame_member(&request->blame, "rights.max_publish", r);
    }
    *ret = json_dumps(rights, JSON_FLAGS);
    if (!*ret)
        return error_oom(error);
    return 0;
}

int key_create(Request *request, const json_t *order, json_t **ret, Error *error) {
    char id[sizeof ID_PREFIX + ID_RANDOM_LENGTH] = ID_PREFIX;
    auto_free char *rights = NULL;
    auto_json json_t *row = NULL;
    Sql *sql;

    int r = open_registry_as_root(request, &sql, error);
    if (r < 0)
        return r;
    r = format_rights(request, order, &rights, error);
    if (r < 0)
        return r;
    r = text_random(id + strlen(ID_PREFIX), ID_RANDOM_LENGTH + 1);
    if (r < 0)
        return error_system(error, r, "cannot make an id for the key");

    /* The update changes nothing. It makes RETURNING give the existing row, so that a retry is safe. */
    r = sql_row(sql, &row, error,
                "INSERT INTO keys (id, sha256, name, tenant, rights, created) "
                "VALUES ($1, $2, $3, $4, $5, sbx_now()) "
                "ON CONFLICT (sha256) DO UPDATE SET sha256 = sha256 RETURNING *",
                SQL_TEXT(id), SQL_TEXT(json_get_text(order, "sha256", "")),
                SQL_TEXT(json_get_text(order, "name", "")), SQL_TEXT(json_get_text(order, "tenant", id)),
                SQL_TEXT(rights));
    if (r < 0)
        return r;
    return sync_and_describe(request, row, ret, error);
}

int key_list(Request *request, const Page *page, json_t **ret, Error *error) {
    auto_json json_t *rows = NULL, *keys = json_array();
    const json_t *row;
    size_t i;
    Sql *sql;

    int r = open_registry_as_root(request, &sql, error);
    if (r < 0)
        return r;
    r = sql_rows(sql, &rows, error, "SELECT * FROM keys ORDER BY seq DESC");
    if (r < 0)
        return r;
    json_array_foreach (rows, i, row)
        json_array_append_new(keys, describe(row));
    return describe_page_of_all(page, keys, ret, &request->blame, error);
}

int key_revoke(Request *request, const char *id, bool stop, json_t **ret, Error *error) {
    auto_json json_t *row = NULL, *key = NULL, *stopped = NULL;
    Sql *sql;

    int r = open_registry_as_root(request, &sql, error);
    if (r < 0)
        return r;
    r = sql_row(sql, &row, error,
                "UPDATE keys SET revoked = coalesce(revoked, sbx_now()) WHERE id = $1 RETURNING *",
                SQL_TEXT(id));
    if (r < 0)
        return r;
    if (!row)
        return refuse(error, "no_key", "there is no key %s", id);
    r = sync_and_describe(request, row, &key, error);
    if (r < 0)
        return r;

    if (stop) {
        r = key_stop_work(request, row, &stopped, error);
        if (r < 0)
            return r;
        if (json_object_set(key, "stopped", stopped) < 0)
            return error_oom(error);
    }
    *ret = TAKE(key);
    return 0;
}
