/* A snapshot's record has the members name, sandbox, user and folder. */
#include "snapshot-names.h"

#include "lifecycle.h"
#include "members.h"
#include "paging.h"
#include "registry.h"
#include "service-snapshots.h"

#define DEFAULT_TAG "default"

static bool has_tag(const char *name) {
    return strchr(name, ':') != NULL;
}

/* Gives the ids of the caller's snapshots that the text stands for, newest first, and returns their count. */
static int find_snapshots(Call *call, const char *text, bool with_any_tag, json_t **ret_rows, Error *error) {
    auto_free char *tagged = text_format("%s%s", text, has_tag(text) ? "" : ":" DEFAULT_TAG);
    auto_free char *prefix = text_format("%s:", text);
    Sql *sql;

    if (!tagged || !prefix)
        return error_oom(error);
    int r = registry_open(call->request.service, &sql, error);
    if (r < 0)
        return r;
    return sql_rows(
        sql, ret_rows, error,
        "SELECT id FROM (SELECT id, seq, json_extract(record, '$.name') AS tagged FROM resources "
        "LEFT JOIN e2b_records ON resource = id "
        "WHERE tenant = $1 AND kind = 'snapshot' AND ended IS NULL AND ready) "
        "WHERE id || ':" DEFAULT_TAG "' = $2 OR tagged = $2 OR substr(tagged, 1, length($3)) = $3 "
        "ORDER BY seq DESC",
        SQL_TEXT(call->request.caller.tenant), SQL_TEXT(tagged), SQL_TEXT(with_any_tag ? prefix : NULL));
}

int snapshot_lookup(Call *call, const char *name, json_t **ret, Error *error) {
    auto_json json_t *rows = NULL, *record = NULL;

    int r = find_snapshots(call, name, /* with_any_tag= */ false, &rows, error);
    if (r <= 0)
        return r;
    const char *id = json_get_text(json_array_get(rows, 0), "id", "");
    r = record_read(call->request.service, id, &record, error);
    if (r < 0)
        return r;

    /* clang-format off */
    json_t *template = json_pack("{s:s,s:{s:s},s:O*,s:O*,s:O*}",
        "id", id,
        "order", "snapshot", id,
        "alias", json_object_get(record, "name"),
        "user", json_object_get(record, "user"),
        "folder", json_object_get(record, "folder"));
    /* clang-format on */
    r = description_return(template, ret, error);
    return r < 0 ? r : 1;
}

/* Removes the snapshots of the rows from index `first` on, and returns whether there were any. */
static int remove_snapshots(Call *call, const json_t *rows, size_t first, Error *error) {
    bool has_removed = false;

    for (size_t i = first; i < json_array_size(rows); i++) {
        const char *id = json_get_text(json_array_get(rows, i), "id", "");

        int r = snapshots_delete(&call->request, id, error);
        if (r < 0 && !has_reason(error, "no_snapshot"))
            return r;
        *error = (Error){0};
        has_removed = has_removed || r >= 0;
    }
    return has_removed;
}

int snapshot_remove_named(Call *call, const char *name, Error *error) {
    auto_json json_t *rows = NULL;

    int r = find_snapshots(call, name, /* with_any_tag= */ true, &rows, error);
    if (r < 0)
        return r;
    return remove_snapshots(call, rows, 0, error);
}

static json_t *describe(const char *id, const json_t *record) {
    const char *name = json_get_text(record, "name", NULL);

    return json_pack("{s:s,s:[s*]}", "snapshotID", name ?: id, "names", name);
}

static int read_name(const json_t *body, char **ret, Error *error) {
    const char *name = "";

    int r = member_text(body, "name", &name, error);
    if (r < 0 || !name[0])
        return r;
    /* A name that looks like an id could stand in for another snapshot. */
    if (!image_name_valid(name) || text_after(name, "snap_"))
        return refuse(error, "bad_request", "name: " IMAGE_NAME_RULE ", and do not begin with snap_");
    *ret = text_format("%s%s", name, has_tag(name) ? "" : ":" DEFAULT_TAG);
    return *ret ? 0 : error_oom(error);
}

static int store_record(Call *call, const char *id, const json_t *record, Error *error) {
    Service *service = call->request.service;

    int r = record_write(service, id, record, error);
    if (r < 0)
        return r;
    return registry_sync(service, error);
}

/* The name now stands for the newest snapshot. An older one could never be named again, or removed. */
static void remove_replaced(Call *call, const char *name) {
    auto_json json_t *rows = NULL;
    Error ignored = {0};

    if (name && find_snapshots(call, name, /* with_any_tag= */ false, &rows, &ignored) > 0)
        (void)remove_snapshots(call, rows, 1, &ignored);
}

int handle_create_snapshot(Call *call, Error *error) {
    auto_json json_t *body = NULL, *snapshot = NULL;
    const SandboxRecord *sandbox = &call->sandbox;
    auto_free char *name = NULL;
    bool has_memory = true;

    int r = call_read_json(call, &body, error);
    if (r < 0)
        return r;
    r = read_name(body, &name, error);
    if (r < 0)
        return r;
    r = member_flag(body, "memory", &has_memory, error);
    if (r < 0)
        return r;
    r = lifecycle_load(call, error);
    if (r < 0)
        return r;
    r = snapshots_create(&call->request, sandbox->id, &(SnapshotOptions){.disks_only = !has_memory},
                         &snapshot, error);
    if (r < 0)
        return r;

    const char *id = json_get_text(snapshot, "id", "");
    auto_json json_t *record = json_pack("{s:s*,s:s,s:s,s:s*}", "name", name, "sandbox", sandbox->e2b_id,
                                         "user", sandbox->user, "folder", sandbox->folder);
    r = store_record(call, id, record, error);
    if (r < 0) {
        (void)snapshots_delete(&call->request, id, &(Error){0});
        return r;
    }
    remove_replaced(call, name);
    return call_reply_json(call, 201, describe(id, record), error);
}

static bool has_name(const char *id, const json_t *record, const char *wanted) {
    const char *rest = text_after(json_get_text(record, "name", ""), wanted);

    return str_equal(id, wanted) || (rest && (rest[0] == '\0' || rest[0] == ':'));
}

static int add_snapshot(Call *call, const json_t *row, void *userdata, json_t *items, Error *error) {
    const char *sandbox = call_argument(call, "sandboxID"), *name = call_argument(call, "name");
    const char *id = json_get_text(row, "id", "");
    auto_json json_t *record = NULL;

    int r = record_read(call->request.service, id, &record, error);
    if (r < 0)
        return r;
    if (sandbox && !str_equal(json_get_text(record, "sandbox", ""), sandbox))
        return 0;
    if (name && !has_name(id, record, name))
        return 0;
    return json_array_append_new(items, describe(id, record)) < 0 ? error_oom(error) : 0;
}

int handle_list_snapshots(Call *call, Error *error) {
    return paging_reply(call, &(Listing){.kind = RESOURCE_SNAPSHOT, .add_item = add_snapshot}, error);
}
