/* Telling root which tenant and which key the host's jobs and snapshots belong to. */
#include "service-lookups.h"

#include "registry.h"
#include "task-store.h"

/* Each of these two returns 1 with a description, or 0. */

static int find_resource(Service *service, const char *name, json_t **ret, Error *error) {
    auto_json json_t *row = NULL;
    Sql *sql;

    int r = registry_open(service, &sql, error);
    if (r < 0)
        return r;
    r = sql_row(sql, &row, error, "SELECT * FROM resources WHERE id = $1 OR name = $1 ORDER BY seq DESC",
                SQL_TEXT(name));
    if (r <= 0)
        return r;
    *ret = json_pack("{s:O,s:O,s:O,s:s*,s:s*}", "id", json_object_get(row, "id"), "name",
                     json_object_get(row, "name"), "tenant", json_object_get(row, "tenant"), "key",
                     json_get_text(row, "key", NULL), "alias", json_get_text(row, "alias", NULL));
    return 1;
}

/* The name of an attempt's job is the task's id, a dot and a number. */
static int find_task(Service *service, const char *job, json_t **ret, Error *error) {
    auto_json json_t *row = NULL;
    TaskJob id;
    Sql *store;

    if (!tasks_exist(service->folder, &service->host))
        return 0;
    int r = task_connection_open(service, &store, error);
    if (r < 0)
        return r;
    snprintf(id.text, sizeof id.text, "%.*s", (int)strcspn(job, "."), job);
    r = task_find(store, id.text, NULL, &row, error);
    if (r <= 0)
        return r;

    auto_json json_t *summary = sql_json(row, "summary");
    *ret = json_pack("{s:s,s:s,s:O,s:s*}", "id", id.text, "name", job, "tenant",
                     json_object_get(row, "tenant"), "key", json_get_text(summary, "key", NULL));
    return 1;
}

int lookups_answer(Request *request, const json_t *names, json_t **ret, Error *error) {
    auto_json json_t *found = json_object();
    bool has_task_store = true;
    const json_t *item;
    size_t i;

    int r = caller_check_root(&request->caller, error);
    if (r < 0)
        return r;
    json_array_foreach (names, i, item) {
        const char *name = json_string_value(item);
        json_t *description = NULL;

        if (!text_after(name, TASK_PREFIX))
            r = find_resource(request->service, name, &description, error);
        else if (has_task_store) {
            /* A task store that is down must not hide the tenants of the sandboxes. */
            has_task_store = find_task(request->service, name, &description, &(Error){0}) >= 0;
        }
        if (r < 0)
            return r;
        if (description && json_object_set_new(found, name, description) < 0)
            return error_oom(error);
    }
    if (!has_task_store)
        task_connection_close(&request->service->tasks);
    return description_return(json_pack("{s:O}", "found", found), ret, error);
}
