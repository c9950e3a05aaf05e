/* Ending the sandboxes and tasks that a revoked key started.
 *
 * Requests that were authenticated before the revocation may still be under way. Each checks its key again in
 * one step with adding its row or its task. So either it is refused, or what it has added is found here. */
#include "key-stop.h"

#include <poll.h>

#include "description.h"
#include "named-lock.h"
#include "registry.h"
#include "resource.h"
#include "task-store.h"
#include "usage-store.h"

#define SUBMISSION_TIMEOUT (2 * MINUTE)
/* A start may be building a template. */
#define START_TIMEOUT (8 * MINUTE)
#define DISCARD_TRIES_MAX 20
/* A worker that is alive learns of a cancel at once. One that is not loses the task with its lease. */
#define TASK_END_TIMEOUT MINUTE
#define POLL_MS 100
#define TASK_PAGE 500

typedef struct Stopping {
    Request *request;
    const char *key, *tenant;
    json_t *sandboxes, *tasks; /* the ids of those that were ended */
    json_int_t unknown;        /* how many of the tenant's have no record of their key */
    int result;                /* of the first failure */
    Error *error;
} Stopping;

static void note_failure(Stopping *stopping, int result, const Error *failure) {
    if (result >= 0 || stopping->result < 0)
        return;
    stopping->result = result;
    *stopping->error = *failure;
}

int key_lock_submissions(const Service *service, const char *key, Error *error) {
    int lock = lock_take(service->folder, "key", key, SUBMISSION_TIMEOUT);
    if (lock < 0)
        return refuse(error, "in_progress", "too many of the key's tasks are being stored at once");
    return lock;
}

/* A sandbox that is being paused or woken can slip between its unit and its saved state, so this repeats the
 * stop until neither is left. */
static int discard_until_gone(Request *request, const json_t *row, Error *error) {
    const char *name = json_get_text(row, "name", "");

    for (int tries = 0; tries < DISCARD_TRIES_MAX; tries++) {
        auto_connection Connection connection = CONNECTION_NONE;

        int r = client_name(&connection, name, error);
        if (r < 0)
            return r;
        r = usage_discard_and_remember(request->service, row, &connection, error);
        if (r < 0 && !has_reason(error, "no_sandbox"))
            return r;
        *error = (Error){0};
        if (!resource_may_exist(RESOURCE_SANDBOX, name))
            return resource_mark_ended(request, row, error);
        (void)poll(NULL, 0, POLL_MS);
    }
    return refuse(error, "not_ready", "the sandbox %s is being paused or resumed",
                  json_get_text(row, "id", ""));
}

static void stop_sandbox(Stopping *stopping, const json_t *row) {
    Error failure = {0};

    if (!resource_may_exist(RESOURCE_SANDBOX, json_get_text(row, "name", "")))
        return;
    if (!json_get_text(row, "key", NULL)) {
        stopping->unknown++;
        return;
    }
    int r = discard_until_gone(stopping->request, row, &failure);
    note_failure(stopping, r, &failure);
    if (r >= 0)
        json_array_append(stopping->sandboxes, json_object_get(row, "id"));
}

/* The creation sees that its key is revoked, and removes its sandboxes by itself. If it had just got past
 * that check, they are ready by now, and have to be stopped. */
static void stop_starting_sandbox(Stopping *stopping, const json_t *row) {
    Service *service = stopping->request->service;
    auto_json json_t *ready = NULL;
    Error failure = {0};

    /* A built image's start command runs before the creation is over, and may take long to get ready. */
    (void)discard_until_gone(stopping->request, row, &(Error){0});
    int r = resource_await_creation(service, row, START_TIMEOUT, &failure);
    if (r >= 0)
        r = sql_row(&service->registry, &ready, &failure, "SELECT * FROM resources WHERE id = $1",
                    SQL_TEXT(json_get_text(row, "id", "")));
    note_failure(stopping, r, &failure);
    if (r > 0)
        stop_sandbox(stopping, ready);
    else if (r == 0)
        json_array_append(stopping->sandboxes, json_object_get(row, "id"));
}

static int stop_sandboxes(Stopping *stopping, Error *error) {
    auto_json json_t *rows = NULL;
    const json_t *row;
    size_t i;
    Sql *sql;

    int r = registry_open(stopping->request->service, &sql, error);
    if (r < 0)
        return r;
    /* Those that run come first, so that they do not go on while this waits for one that is starting. */
    r = sql_rows(sql, &rows, error,
                 "SELECT * FROM resources WHERE tenant = $1 AND kind = 'sandbox' AND ended IS NULL "
                 "AND (key = $2 OR (key IS NULL AND ready)) ORDER BY ready DESC, seq",
                 SQL_TEXT(stopping->tenant), SQL_TEXT(stopping->key));
    if (r < 0)
        return r;
    json_array_foreach (rows, i, row) {
        if (json_get_number(row, "ready", 0))
            stop_sandbox(stopping, row);
        else
            stop_starting_sandbox(stopping, row);
    }
    return 0;
}

static int cancel_if_keys(Stopping *stopping, Sql *store, const json_t *row, Error *error) {
    const char *id = json_get_text(row, "id", "");

    /* Release 0.1.0 did not record the key. A tenant that was made with a key has that key's id as its name.
     */
    auto_json json_t *summary = sql_json(row, "summary");
    const char *key = json_get_text(summary, "key", NULL);
    if (!key && !str_equal(stopping->tenant, stopping->key)) {
        stopping->unknown++;
        return 0;
    }
    if (key && !str_equal(key, stopping->key))
        return 0;

    int r = task_cancel(store, id, service_setting(stopping->request->service, KEY_TASK_RETENTION), error);
    if (r < 0)
        return r;
    json_array_append_new(stopping->tasks, json_string(id));
    return 0;
}

static int cancel_tasks(Stopping *stopping, Sql *store, Error *error) {
    int64_t before = INT64_MAX;

    for (;;) {
        auto_json json_t *rows = NULL;
        const json_t *row;
        size_t i;

        /* One query covers both states, because a task can pass from either to the other meanwhile. */
        int r = sql_rows(store, &rows, error,
                         "SELECT seq, id, summary FROM sbx_tasks WHERE state IN ('queued', 'running') "
                         "AND tenant = $1 AND seq < $2 ORDER BY seq DESC LIMIT $3",
                         SQL_TEXT(stopping->tenant), SQL_NUMBER(before), SQL_NUMBER(TASK_PAGE));
        if (r <= 0)
            return r;
        json_array_foreach (rows, i, row) {
            r = cancel_if_keys(stopping, store, row, error);
            if (r < 0)
                return r;
            before = (int64_t)json_get_number(row, "seq", 0);
        }
    }
}

static int stop_tasks(Stopping *stopping, Error *error) {
    Service *service = stopping->request->service;
    Sql *store;

    int lock = key_lock_submissions(service, stopping->key, error);
    if (lock < 0)
        return lock;
    fd_close(&lock);

    if (!tasks_exist(service->folder, &service->host))
        return 0;
    int r = task_connection_open(service, &store, error);
    if (r < 0)
        return r;
    return cancel_tasks(stopping, store, error);
}

static int await_tasks(Stopping *stopping, Error *error) {
    usec_t deadline = now(CLOCK_MONOTONIC) + TASK_END_TIMEOUT;
    size_t finished = 0;
    Sql *store;

    while (finished < json_array_size(stopping->tasks) && now(CLOCK_MONOTONIC) < deadline) {
        const char *id = json_string_value(json_array_get(stopping->tasks, finished));
        auto_json json_t *row = NULL;

        int r = task_connection_open(stopping->request->service, &store, error);
        if (r < 0)
            return r;
        r = task_find(store, id, NULL, &row, error);
        if (r < 0)
            return r;
        if (str_equal(json_get_text(row, "state", "finished"), "finished"))
            finished++;
        else
            (void)poll(NULL, 0, POLL_MS);
    }
    return 0;
}

int key_stop_work(Request *request, const json_t *key, json_t **ret, Error *error) {
    static int (*const steps[])(Stopping *, Error *) = {stop_tasks, stop_sandboxes, await_tasks};
    auto_json json_t *sandboxes = json_array(), *tasks = json_array();
    Stopping stopping = {
        .request = request,
        .key = json_get_text(key, "id", ""),
        .tenant = json_get_text(key, "tenant", ""),
        .sandboxes = sandboxes,
        .tasks = tasks,
        .error = error,
    };

    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        Error failure = {0};
        int r = steps[i](&stopping, &failure);
        note_failure(&stopping, r, &failure);
    }
    if (stopping.result < 0)
        return error_prefix(error, stopping.result, "the key is revoked, but not all of its work has ended");
    json_t *stopped =
        json_pack("{s:O,s:O,s:I}", "sandboxes", sandboxes, "tasks", tasks, "unknown_count", stopping.unknown);
    return description_return(stopped, ret, error);
}
