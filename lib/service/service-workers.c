/* Describing, draining and forgetting the workers that the task store knows. */
#include "service-workers.h"

#include "task-queue.h"
#include "task-store.h"
#include "task-workers.h"

static const char *state_name(const json_t *row) {
    bool is_draining = json_get_number(row, "draining", 0) != 0;
    bool is_idle = json_get_number(row, "running", 0) == 0;

    if (is_draining && is_idle)
        return "drained";
    if (worker_is_overdue(row))
        return "gone";
    return is_draining ? "draining" : "active";
}

static json_t *describe(const json_t *row) {
    auto_json json_t *offer = sql_json(row, "offer");
    json_t *image, *images = json_array();
    size_t i;

    json_array_foreach (json_object_get(offer, "images"), i, image)
        if (!str_equal(json_string_value(image) ?: "", IMAGE_OF_LATER_WORKERS))
            json_array_append(images, image);
    return json_pack("{s:O,s:s,s:O,s:s,s:o,s:I,s:O,s:I,s:o,s:s}", "id", json_object_get(row, "id"), "object",
                     "worker", "host", json_object_get(row, "host"), "state", state_name(row), "seen",
                     describe_seconds(row, "seen"), "slots", (json_int_t)json_get_number(offer, "slots", 0),
                     "running", json_object_get(row, "running"), "memory_mib",
                     (json_int_t)(json_get_number(offer, "memory", 0) / MIB), "images", images,
                     "architecture", json_get_text(offer, "architecture", RELEASED_ARCHITECTURE));
}

static int open_store_as_root(Request *request, Sql **ret, Error *error) {
    int r = caller_check_root(&request->caller, error);
    if (r < 0)
        return r;
    return task_connection_open(request->service, ret, error);
}

int workers_list(Request *request, const Page *page, json_t **ret, Error *error) {
    auto_json json_t *rows = NULL, *workers = json_array();
    const json_t *row;
    Sql *store;
    size_t i;

    int r = open_store_as_root(request, &store, error);
    if (r < 0)
        return r;
    r = worker_rows(store, &rows, error);
    if (r < 0)
        return r;
    json_array_foreach (rows, i, row)
        json_array_append_new(workers, describe(row));
    return describe_page_of_all(page, workers, ret, &request->blame, error);
}

static bool has_name(const json_t *row, const char *name) {
    if (str_equal(json_get_text(row, "id", ""), name))
        return true;
    return str_equal(json_get_text(row, "host", ""), name);
}

static int find_by_name(Sql *store, const char *name, json_t **ret_row, Error *error) {
    auto_json json_t *rows = NULL;
    json_t *row, *found = NULL;
    size_t i;

    int r = worker_rows(store, &rows, error);
    if (r < 0)
        return r;
    json_array_foreach (rows, i, row) {
        if (!has_name(row, name))
            continue;
        if (found)
            return refuse(error, "bad_request", "several hosts are named %s; use the worker's id", name);
        found = row;
    }
    if (!found)
        return refuse(error, "no_worker", "there is no worker %s", name);
    *ret_row = json_incref(found);
    return 0;
}

static int find(Request *request, const char *name, Sql **ret_store, json_t **ret_row, Error *error) {
    WorkerId self = {0};

    int r = open_store_as_root(request, ret_store, error);
    if (r < 0)
        return r;
    if (!str_equal(name, "self"))
        return find_by_name(*ret_store, name, ret_row, error);

    r = worker_id(&self, error);
    if (r < 0)
        return r;
    /* This lets an admin drain a host before its worker has ever run. */
    r = worker_add_if_missing(*ret_store, &self, error);
    if (r < 0)
        return r;
    return find_by_name(*ret_store, self.text, ret_row, error);
}

int workers_get(Request *request, const char *name, json_t **ret, Error *error) {
    auto_json json_t *row = NULL;
    Sql *store;

    int r = find(request, name, &store, &row, error);
    if (r < 0)
        return r;
    return description_return(describe(row), ret, error);
}

int workers_set_draining(Request *request, const char *name, bool draining, json_t **ret, Error *error) {
    auto_json json_t *row = NULL;
    Sql *store;

    int r = find(request, name, &store, &row, error);
    if (r < 0)
        return r;
    r = worker_set_draining(store, json_get_text(row, "id", ""), draining, error);
    if (r < 0)
        return r;
    tasks_notify(store, NOTICE_CHANGED);
    return workers_get(request, name, ret, error);
}

int workers_delete(Request *request, const char *name, json_t **ret, Error *error) {
    auto_json json_t *row = NULL;
    Sql *store;

    int r = find(request, name, &store, &row, error);
    if (r < 0)
        return r;
    if (!worker_is_overdue(row))
        return refuse(error, "worker_active",
                      "that worker is still sending heartbeats; stop sbx-worker on its host first");
    r = worker_delete(store, json_get_text(row, "id", ""), error);
    if (r < 0)
        return r;
    return description_return(describe(row), ret, error);
}

/* Updates the counts, which start at 0. */
static int count_states(Service *service, json_t *tasks, json_t *workers, Error *error) {
    auto_json json_t *counts = NULL, *rows = NULL;
    const json_t *row;
    Sql *store;
    size_t i;

    int r = service_check_task_settings(service, error);
    if (r < 0)
        return r;
    if (!tasks_exist(service->folder, &service->host))
        return 0;
    r = task_connection_open(service, &store, error);
    if (r < 0)
        return r;
    r = task_count_by_state(store, &counts, error);
    if (r < 0)
        return r;
    r = worker_rows(store, &rows, error);
    if (r < 0)
        return r;

    json_object_update(tasks, counts);
    json_array_foreach (rows, i, row) {
        json_t *count = json_object_get(workers, state_name(row));
        json_integer_set(count, json_integer_value(count) + 1);
    }
    return 0;
}

int workers_count_states(Request *request, json_t **ret_tasks, json_t **ret_workers, Error *error) {
    auto_json json_t *tasks = json_pack("{s:i,s:i,s:i}", "queued", 0, "running", 0, "finished", 0);
    auto_json json_t *workers =
        json_pack("{s:i,s:i,s:i,s:i}", "active", 0, "draining", 0, "drained", 0, "gone", 0);

    if (!tasks || !workers)
        return error_oom(error);
    int r = caller_check_metrics(&request->caller, error);
    if (r < 0)
        return r;
    r = count_states(request->service, tasks, workers, error);
    if (r < 0) {
        task_connection_close(&request->service->tasks);
        return r;
    }
    *ret_tasks = TAKE(tasks);
    *ret_workers = TAKE(workers);
    return 0;
}
