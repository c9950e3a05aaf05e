/* Describing, waiting for, cancelling and deleting a tenant's tasks, and reading their results. */
#include "service-tasks.h"

#include <poll.h>

#include "storage-quota.h"
#include "tar.h"
#include "task-store.h"
#include "task-waiting.h"

/* A wait polls the store, at intervals that grow from the first to the longest. */
#define POLL_FIRST (10 * MSEC)
#define POLL_LONGEST (250 * MSEC)
/* The interval for a process that has to connect to the store anew for each poll. */
#define POLL_RECONNECTING (2 * SECOND)

/* The tenant whose tasks the caller may see, or NULL for all of them. */
static const char *visible_tenant(const Request *request) {
    return request->caller.is_root ? NULL : request->caller.tenant;
}

static bool is_finished(const json_t *row) {
    return str_equal(json_get_text(row, "state", ""), "finished");
}

json_t *tasks_describe(const json_t *row) {
    auto_json json_t *result = sql_json(row, "result");
    Attempt attempt = attempt_from_row(row);
    TaskJob job = task_job(attempt.id, attempt.number);
    json_t *outcome = result ? describe_outcome(result) : NULL;

    json_t *results = json_object_get(result, "results");
    if (results)
        json_object_set_new(results, "message", describe_message(results, "message"));
    json_t *task = json_pack(
        "{s:s,s:s,s:O,s:O,s:O,s:O,s:O,s:b,s:o,s:o*,s:o*,s:o*,s:s*,s:s*,s:o*,s:o*,s:o*,s:O*}", "id",
        attempt.id, "object", "task", "tenant", json_object_get(row, "tenant"), "state",
        json_object_get(row, "state"), "priority", json_object_get(row, "priority"), "attempts",
        json_object_get(row, "attempts"), "max_attempts", json_object_get(row, "max_attempts"), "cancelled",
        json_get_number(row, "cancelled", 0) != 0, "created", describe_seconds(row, "created"), "started",
        describe_seconds(row, "started"), "finished", describe_seconds(row, "finished"), "expires",
        describe_seconds(row, "expires"), "host", json_get_text(row, "host", NULL), "job",
        attempt.number > 0 ? job.text : NULL, "note", describe_message(row, "note"), "outcome", outcome,
        "hint", describe_message(result, "hint"), "results", results);
    json_object_update_missing_new(task, sql_json(row, "summary"));
    return task;
}

/* Opens the store, and replaces *row with the task's. */
static int find(Request *request, const char *id, Sql **ret_store, json_t **row, Error *error) {
    json_decref(TAKE(*row));
    int r = task_connection_open(request->service, ret_store, error);
    if (r < 0)
        return r;
    r = task_find(*ret_store, id, visible_tenant(request), row, error);
    if (r < 0)
        return r;
    if (r == 0)
        return refuse(error, "no_task", "you have no task %s, or it is no longer kept", id);
    return 0;
}

static int find_finished(Request *request, const char *id, Sql **ret_store, json_t **row, Error *error) {
    int r = find(request, id, ret_store, row, error);
    if (r < 0)
        return r;
    if (!is_finished(*row))
        return refuse(error, "not_finished", "the task has not finished; wait for it, or cancel it");
    return 0;
}

int tasks_list(Request *request, const char *state, const Page *page, json_t **ret, Error *error) {
    auto_json json_t *cursor = NULL, *rows = NULL, *tasks = json_array();
    ON_EXIT(waiting_done) Waiting waiting = {0};
    const json_t *row;
    Sql *store;
    size_t i;

    int r = task_connection_open(request->service, &store, error);
    if (r < 0)
        return r;
    if (page->after) {
        r = task_find(store, page->after, visible_tenant(request), &cursor, error);
        if (r < 0)
            return r;
        if (!cursor)
            return refuse_cursor(&request->blame, error);
    }

    int64_t before = (int64_t)json_get_number(cursor, "seq", INT64_MAX);
    r = task_list(store, visible_tenant(request), state, before, page->limit + 1, &rows, error);
    if (r < 0)
        return r;
    json_array_foreach (rows, i, row) {
        auto_json json_t *task = tasks_describe(row);
        r = waiting_describe(&waiting, store, row, task, error);
        if (r < 0)
            return r;
        json_array_append(tasks, task);
    }
    return describe_page(page, tasks, ret, error);
}

static int add_output(Sql *store, const json_t *row, json_t *task, Error *error) {
    ON_EXIT(buffer_done) Buffer out = {0}, err = {0};
    auto_json json_t *result = sql_json(row, "result");
    const char *id = json_get_text(row, "id", "");

    int r = task_read_file(store, id, TASK_STDOUT, &out, error);
    if (r < 0)
        return r;
    r = task_read_file(store, id, TASK_STDERR, &err, error);
    if (r < 0)
        return r;
    json_t *output = describe_output(&out, json_get_number(result, "stdout_dropped", 0), &err,
                                     json_get_number(result, "stderr_dropped", 0));
    if (json_object_set_new(task, "output", output) < 0)
        return error_oom(error);
    return 0;
}

/* Returns -EINTR if the caller goes away meanwhile. */
static int sleep_between_polls(Service *service, usec_t interval, usec_t time_left) {
    struct pollfd hangup = {.fd = service->hangup, .events = POLLIN};

    task_connection_release(&service->tasks);
    if (!sql_is_open(&service->tasks.sql))
        interval = POLL_RECONNECTING;
    int milliseconds = (int)(MIN(interval, time_left) / MSEC) + 1;
    if (poll(&hangup, 1, milliseconds) > 0)
        return -EINTR;
    return 0;
}

/* As find(), but polls until the task has finished or the deadline has passed. */
static int find_when_finished(Request *request, const char *id, usec_t deadline, Sql **ret_store,
                              json_t **row, Error *error) {
    for (usec_t interval = POLL_FIRST;; interval = MIN(interval * 5 / 4, POLL_LONGEST)) {
        int r = find(request, id, ret_store, row, error);
        if (r < 0)
            return r;
        if (is_finished(*row))
            return 0;

        /* The process that queued the task may have died before it could wake the worker. A worker on
         * PostgreSQL needs no reminder, because its heartbeat never slows down. */
        if (interval == POLL_FIRST && !(*ret_store)->is_postgres)
            tasks_notify(*ret_store, NOTICE_QUEUED);

        usec_t current = now(CLOCK_MONOTONIC);
        if (current >= deadline)
            return 0;
        r = sleep_between_polls(request->service, interval, deadline - current);
        if (r < 0)
            return r;
    }
}

int tasks_get(Request *request, const char *id, usec_t timeout, json_t **ret, Error *error) {
    ON_EXIT(waiting_done) Waiting waiting = {0};
    auto_json json_t *row = NULL;
    Sql *store;

    int r = find_when_finished(request, id, usec_add(request->began, timeout), &store, &row, error);
    if (r < 0)
        return r;
    auto_json json_t *task = tasks_describe(row);
    if (is_finished(row))
        r = add_output(store, row, task, error);
    else
        r = waiting_describe(&waiting, store, row, task, error);
    if (r < 0)
        return r;
    return description_return(TAKE(task), ret, error);
}

static void note_freed(Request *request, const json_t *row) {
    Account owner = {request->service, json_get_text(row, "tenant", "")};

    account_note_freed(&owner, json_get_number(row, "bytes", 0));
}

int tasks_cancel(Request *request, const char *id, json_t **ret, Error *error) {
    auto_json json_t *row = NULL;
    Sql *store;

    int r = find(request, id, &store, &row, error);
    if (r < 0)
        return r;
    r = task_cancel(store, id, service_setting(request->service, KEY_TASK_RETENTION), error);
    if (r < 0)
        return r;
    note_freed(request, row);
    r = find(request, id, &store, &row, error);
    if (r < 0)
        return r;
    return description_return(tasks_describe(row), ret, error);
}

int tasks_delete(Request *request, const char *id, Error *error) {
    auto_json json_t *row = NULL;
    Sql *store;

    int r = find_finished(request, id, &store, &row, error);
    if (r < 0)
        return r;
    r = task_delete(store, id, error);
    if (r < 0)
        return r;
    note_freed(request, row);
    return 0;
}

int tasks_read_archive(Request *request, const char *id, Error *error) {
    static const char empty_tar[1024];
    ON_EXIT(buffer_done) Buffer results = {0};
    auto_json json_t *row = NULL;
    Sql *store;

    int r = request_begin_transfer(request, error);
    if (r < 0)
        return r;
    r = find_finished(request, id, &store, &row, error);
    if (r < 0)
        return r;
    r = task_read_file(store, id, TASK_RESULTS, &results, error);
    if (r < 0)
        return r;
    if (buffer_size(&results) == 0)
        return tar_in_memory(empty_tar, sizeof empty_tar, error);
    return tar_in_memory(buffer_data(&results), buffer_size(&results), error);
}

/* The names in the tar of results are relative to /workspace. */
static const char *name_in_results(const char *path) {
    const char *name = text_after(path, "/workspace/");
    if (name)
        return name;
    return text_after(path, "./") ?: path;
}

int tasks_read_file(Request *request, const char *id, const char *path, Error *error) {
    auto_close int tar = tasks_read_archive(request, id, error);
    if (tar < 0)
        return tar;
    auto_close int file = tar_in_memory("", 0, error);
    if (file < 0)
        return file;

    int r = tar_extract(tar, name_in_results(path), file, error);
    if (r == -ENOENT)
        return refuse(error, "no_file", "the task made or changed no file %.200s", path);
    if (r < 0)
        return r;
    return take_fd(&file);
}
