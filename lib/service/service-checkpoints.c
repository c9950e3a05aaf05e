#include "service-checkpoints.h"

#include "registry.h"
#include "resource.h"
#include "service-snapshots.h"

#define KEPT_AFTER_END HOUR

#define ALIAS_KEY "checkpoint_of"
#define NAME_KEY "checkpoint"
#define TEMPORARY_KEY "checkpoint_is_temporary"

#define MEMBER(key) "json_extract(metadata, '$." key "')"
#define IS_SNAPSHOT "kind = 'snapshot' AND ready AND ended IS NULL"

int checkpoints_list(Request *request, const char *alias, json_t *list, Error *error) {
    auto_json json_t *rows = NULL;
    Sql *sql;

    int r = registry_open(request->service, &sql, error);
    if (r < 0)
        return r;
    r = sql_rows(sql, &rows, error,
                 "SELECT id, " MEMBER(NAME_KEY) " AS name FROM resources "
                                                "WHERE tenant = $1 AND " IS_SNAPSHOT
                                                " AND " MEMBER(ALIAS_KEY) " = $2 ORDER BY seq",
                 SQL_TEXT(request->caller.tenant), SQL_TEXT(alias));
    if (r < 0)
        return r;
    if (json_array_extend(list, rows) < 0)
        return error_oom(error);
    return 0;
}

int checkpoints_create(Request *request, const NewCheckpoint *checkpoint, Error *error) {
    auto_json json_t *metadata =
        json_pack("{s:s,s:s,s:s*}", ALIAS_KEY, checkpoint->alias, NAME_KEY, checkpoint->name, TEMPORARY_KEY,
                  checkpoint->is_temporary ? "yes" : NULL);
    auto_json json_t *snapshot = NULL;

    if (!metadata)
        return error_oom(error);
    return snapshots_create(request, checkpoint->sandbox, &(SnapshotOptions){.metadata = metadata}, &snapshot,
                            error);
}

int checkpoints_delete(Request *request, const char *id, Error *error) {
    auto_json json_t *row = NULL;

    int r = snapshots_delete(request, id, error);
    if (r >= 0 || !has_reason(error, "no_snapshot"))
        return r;
    *error = (Error){0};
    r = resource_find(request, RESOURCE_SNAPSHOT, id, &row, error);
    if (r < 0)
        return r;
    return resource_mark_ended(request, row, error);
}

int checkpoints_delete_all(Request *request, const char *alias, Error *error) {
    auto_json json_t *checkpoints = json_array();
    const json_t *checkpoint;
    size_t i;

    int r = checkpoints_list(request, alias, checkpoints, error);
    if (r < 0)
        return r;
    json_array_foreach (checkpoints, i, checkpoint) {
        r = checkpoints_delete(request, json_get_text(checkpoint, "id", ""), error);
        if (r < 0)
            return r;
    }
    return 0;
}

/* It says no if it cannot tell. */
static bool is_over(Request *request, const char *alias, const char *expired) {
    auto_json json_t *existing = NULL, *last = NULL;
    Error ignored = {0};

    if (resource_find_alias(request, alias, &existing, &ignored) != 0)
        return false;
    int r = sql_row(
        &request->service->registry, &last, &ignored,
        "SELECT name, ended FROM resources WHERE tenant = $1 AND alias = $2 ORDER BY seq DESC LIMIT 1",
        SQL_TEXT(request->caller.tenant), SQL_TEXT(alias));
    if (r <= 0)
        return r == 0;
    if (expired && str_equal(json_get_text(last, "name", ""), expired))
        return true;
    return usec_add(json_get_number(last, "ended", FOREVER), KEPT_AFTER_END) < now(CLOCK_REALTIME);
}

static void sweep_alias(Service *service, const json_t *row, const char *expired) {
    const char *alias = json_get_text(row, "alias", "");
    ON_EXIT(request_done) Request request;

    if (request_init(&request, service) < 0)
        return;
    snprintf(request.caller.tenant, sizeof request.caller.tenant, "%s", json_get_text(row, "tenant", ""));
    if (is_over(&request, alias, expired))
        (void)checkpoints_delete_all(&request, alias, &(Error){0});
}

void checkpoints_sweep(Service *service, const char *expired) {
    auto_json json_t *rows = NULL;
    Error ignored = {0};
    const json_t *row;
    size_t i;
    Sql *sql;

    if (registry_open(service, &sql, &ignored) < 0)
        return;
    (void)sql_rows(sql, &rows, &ignored,
                   "SELECT DISTINCT tenant, " MEMBER(ALIAS_KEY) " AS alias FROM resources "
                                                                "WHERE " IS_SNAPSHOT
                                                                " AND " MEMBER(TEMPORARY_KEY) " = 'yes'");
    json_array_foreach (rows, i, row)
        sweep_alias(service, row, expired);
}
