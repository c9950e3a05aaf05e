/* The task store: its schema, and the rows and files of single tasks. */
#include "task-store.h"

#include <sys/socket.h>

#include "credential.h"
#include "paths.h"
#include "task-queue.h"
#include "unix-socket.h"

#define FINISHED_KEPT_FOR_EACH_TENANT 100000
/* Statements are put together from literals, so these two numbers are strings. The second is
 * TASK_SMALL_MAX. */
#define BATCH_SIZE "500"
#define BYTES_COUNTED_ABOVE "65536"

/* As a subquery, the clock is read once for the whole statement, and can be compared through an index. */
#define NOW "(SELECT sbx_now())"
/* The column `state`, in a form for which the planner cannot use an index. This makes it choose a better
 * one. */
#define STATE_UNINDEXED "state || ''"

/* `queue_condition` differs between the databases. SQLite uses a partial index only for a query that repeats
 * the index's condition. PostgreSQL drops a repeated condition, and would then read the index from its
 * start. */
#define SCHEMA_1(serial_type, queue_condition)                                                               \
    "CREATE TABLE sbx_tasks (seq " serial_type ", id TEXT NOT NULL UNIQUE, tenant TEXT NOT NULL, "           \
    "fingerprint TEXT NOT NULL, lane TEXT NOT NULL, priority BIGINT NOT NULL, summary TEXT NOT NULL, "       \
    "state TEXT NOT NULL DEFAULT 'queued', attempt BIGINT NOT NULL DEFAULT 0, "                              \
    "attempts BIGINT NOT NULL DEFAULT 0, max_attempts BIGINT NOT NULL, "                                     \
    "cancelled BIGINT NOT NULL DEFAULT 0, worker TEXT, host TEXT, lease BIGINT, note TEXT, result TEXT, "    \
    "bytes BIGINT NOT NULL, created BIGINT NOT NULL, started BIGINT, finished BIGINT, expires BIGINT);"      \
    "CREATE INDEX sbx_tasks_queue ON sbx_tasks (state, lane, priority DESC, seq) "                           \
    "WHERE " queue_condition ";"                                                                             \
    "CREATE INDEX sbx_tasks_state ON sbx_tasks (state, tenant, seq);"                                        \
    "CREATE INDEX sbx_tasks_tenant ON sbx_tasks (tenant, seq);"                                              \
    "CREATE INDEX sbx_tasks_served ON sbx_tasks (tenant, started) WHERE started IS NOT NULL;"                \
    "CREATE INDEX sbx_tasks_large ON sbx_tasks (tenant, bytes) WHERE bytes > " BYTES_COUNTED_ABOVE ";"       \
    "CREATE INDEX sbx_tasks_expiry ON sbx_tasks (expires) WHERE expires IS NOT NULL;"                        \
    "CREATE TABLE sbx_task_files (task TEXT NOT NULL REFERENCES sbx_tasks (id) ON DELETE CASCADE, "          \
    "name TEXT NOT NULL, data BYTEA NOT NULL, PRIMARY KEY (task, name));"                                    \
    "CREATE TABLE sbx_workers (id TEXT PRIMARY KEY, host TEXT NOT NULL, offer TEXT NOT NULL, "               \
    "draining BIGINT NOT NULL DEFAULT 0, seen BIGINT NOT NULL, due BIGINT NOT NULL);"

#define DEFINE_SBX_NOW                                                                                       \
    "CREATE FUNCTION sbx_now() RETURNS BIGINT LANGUAGE sql STABLE "                                          \
    "AS 'SELECT CAST(extract(epoch FROM statement_timestamp()) * 1000000 AS BIGINT)'"

/* A released migration must never change. To change the schema, add another. */
static const SqlMigration migrations[] = {{
    .sqlite = SCHEMA_1("INTEGER PRIMARY KEY AUTOINCREMENT", "state = 'queued'"),
    .postgres =
        SCHEMA_1("BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY", "state <> 'finished'") DEFINE_SBX_NOW,
}};

static const struct {
    const char *name; /* It is stored in the column `name`. */
    bool is_input;
} file_info[TASK_FILE_COUNT] = {
    [TASK_ORDER] = {"order", .is_input = true},
    [TASK_SECRETS] = {"secrets", .is_input = true},
    [TASK_ARCHIVE] = {"archive", .is_input = true},
    [TASK_FILES] = {"files", .is_input = true},
    [TASK_STDOUT] = {"stdout"},
    [TASK_STDERR] = {"stderr"},
    [TASK_RESULTS] = {"results"},
};

void task_files_done(TaskFiles *files) {
    for (TaskFile file = 0; file < TASK_FILE_COUNT; file++)
        buffer_done(&files->of[file]);
}

static void sqlite_path(const char *folder, char ret[static PATH_MAX]) {
    snprintf(ret, PATH_MAX, "%s/tasks.db", folder);
}

bool tasks_exist(const char *folder, const Settings *host) {
    char path[PATH_MAX];

    if (host->of[KEY_TASK_STORE].text)
        return true;
    sqlite_path(folder, path);
    return access(path, F_OK) == 0;
}

static int connect_to_store(const char *folder, const Settings *host, Sql *ret, Error *error) {
    const char *connection = host->of[KEY_TASK_STORE].text;
    auto_free char *password = NULL;

    if (!connection) {
        char path[PATH_MAX];
        sqlite_path(folder, path);
        return sql_open_sqlite(path, true, ret, error);
    }
    int r = credential_read("sbx.tasks.password", &password, error);
    if (r < 0)
        return r;
    /* A dead connection is noticed in half a lease, which leaves time to reconnect and renew. */
    return sql_open_postgres(connection, password, host->of[KEY_TASK_LEASE].number / 2, ret, error);
}

int tasks_open_in(const char *folder, const Settings *host, Sql *ret, Error *error) {
    auto_sql Sql sql = {0};

    int r = connect_to_store(folder, host, &sql, error);
    if (r < 0)
        return r;
    r = sql_migrate(&sql, migrations, COUNT_OF(migrations), error);
    if (r < 0)
        return r;
    *ret = sql_take(&sql);
    return 0;
}

int tasks_open(const Settings *host, Sql *ret, Error *error) {
    return tasks_open_in(SBX_API_DIR, host, ret, error);
}

/* Failures are ignored. A worker that misses a notice sees the change at its next heartbeat. */
void tasks_notify(Sql *sql, char notice) {
    char payload[] = {notice, '\0'};

    if (sql->is_postgres)
        (void)sql_run(sql, &(Error){0}, "SELECT pg_notify('sbx_tasks', $1)", SQL_TEXT(payload));
    /* The datagram also makes systemd start this host's worker. */
    auto_close int fd = socket_connect(SBX_WORKER_SOCKET, SOCK_DGRAM, MSEC);
    if (fd >= 0)
        (void)send(fd, &notice, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

uint64_t task_files_size(const TaskFiles *files) {
    uint64_t size = 0;

    if (!files)
        return 0;
    for (TaskFile file = 0; file < TASK_FILE_COUNT; file++)
        size += buffer_size(&files->of[file]);
    return size;
}

static int insert_files(Sql *sql, const char *id, const TaskFiles *files, Error *error) {
    if (!files)
        return 0;
    for (TaskFile file = 0; file < TASK_FILE_COUNT; file++) {
        const Buffer *bytes = &files->of[file];
        if (buffer_size(bytes) == 0)
            continue;
        int r = sql_run(sql, error, "INSERT INTO sbx_task_files VALUES ($1, $2, $3)", SQL_TEXT(id),
                        SQL_TEXT(file_info[file].name), SQL_BYTES(bytes));
        if (r < 0)
            return r;
    }
    return 0;
}

static int insert_in_transaction(Sql *sql, const NewTask *task, Error *error) {
    auto_free char *lane = lane_name(task->tenant, task->needs);
    auto_free char *summary = json_dumps(task->summary, JSON_COMPACT);

    if (!lane || !summary)
        return error_oom(error);
    int inserted =
        sql_run(sql, error,
                "INSERT INTO sbx_tasks "
                "(id, tenant, fingerprint, lane, priority, summary, max_attempts, bytes, created) "
                "VALUES ($1, $2, $3, $4, $5, $6, $7, $8, sbx_now()) ON CONFLICT (id) DO NOTHING RETURNING id",
                SQL_TEXT(task->id), SQL_TEXT(task->tenant), SQL_TEXT(task->fingerprint), SQL_TEXT(lane),
                SQL_NUMBER(task->priority), SQL_TEXT(summary), SQL_NUMBER(task->max_attempts),
                SQL_NUMBER(task_files_size(task->files)));
    if (inserted <= 0)
        return inserted;
    int r = insert_files(sql, task->id, task->files, error);
    if (r < 0)
        return r;
    return 1;
}

int task_insert(Sql *sql, const NewTask *task, Error *error) {
    int r = sql_begin(sql, error);
    if (r < 0)
        return r;
    r = insert_in_transaction(sql, task, error);
    return sql_end(sql, r, error);
}

/* A task whose retention has passed is hidden, even if no worker has deleted it yet. */
#define SELECT_KEPT "SELECT *, sbx_now() AS now FROM sbx_tasks WHERE (expires IS NULL OR expires > " NOW ")"

int task_find(Sql *sql, const char *id, const char *tenant, json_t **ret_row, Error *error) {
    return sql_row(sql, ret_row, error, SELECT_KEPT " AND id = $1 AND coalesce($2, tenant) = tenant",
                   SQL_TEXT(id), SQL_TEXT(tenant));
}

int task_list(Sql *sql, const char *tenant, const char *state, int64_t before, uint64_t limit,
              json_t **ret_rows, Error *error) {
    /* Each combination gets its own statement, so that the planner can choose an index for it. */
    const char *tenant_condition = tenant ? "tenant = $1" : "$1 IS NULL";
    const char *state_condition = "$2 IS NULL";
    if (state)
        state_condition = tenant ? "state = $2" : STATE_UNINDEXED " = $2";

    auto_free char *text = text_format(SELECT_KEPT " AND %s AND %s AND seq < $3 ORDER BY seq DESC LIMIT $4",
                                       tenant_condition, state_condition);
    if (!text)
        return error_oom(error);
    return sql_rows(sql, ret_rows, error, text, SQL_TEXT(tenant), SQL_TEXT(state), SQL_NUMBER(before),
                    SQL_NUMBER(limit));
}

int task_read_file(Sql *sql, const char *id, TaskFile file, Buffer *bytes, Error *error) {
    auto_json json_t *row = NULL;

    int r = sql_row(sql, &row, error, "SELECT data FROM sbx_task_files WHERE task = $1 AND name = $2",
                    SQL_TEXT(id), SQL_TEXT(file_info[file].name));
    if (r <= 0)
        return r;
    const json_t *data = json_object_get(row, "data");
    if (buffer_append(bytes, json_string_value(data), json_string_length(data)) < 0)
        return error_oom(error);
    return 0;
}

int task_read_inputs(Sql *sql, const char *id, TaskFiles *files, Error *error) {
    for (TaskFile file = 0; file < TASK_FILE_COUNT; file++) {
        if (!file_info[file].is_input)
            continue;
        int r = task_read_file(sql, id, file, &files->of[file], error);
        if (r < 0)
            return r;
    }
    return 0;
}

/* Runs a query about the tenant $1 that gives one column, `total`. */
static int read_total(Sql *sql, const char *query, const char *tenant, uint64_t *ret, Error *error) {
    auto_json json_t *row = NULL;

    int r = sql_row(sql, &row, error, query, SQL_TEXT(tenant));
    if (r < 0)
        return r;
    *ret = json_get_number(row, "total", 0);
    return 0;
}

int task_tenant_bytes(Sql *sql, const char *tenant, uint64_t *ret, Error *error) {
    return read_total(sql,
                      "SELECT CAST(sum(bytes) AS BIGINT) AS total FROM sbx_tasks "
                      "WHERE tenant = $1 AND bytes > " BYTES_COUNTED_ABOVE,
                      tenant, ret, error);
}

int task_tenant_all_bytes(Sql *sql, const char *tenant, uint64_t *ret, Error *error) {
    return read_total(sql,
                      "SELECT CAST(sum(bytes) AS BIGINT) AS total FROM sbx_tasks "
                      "WHERE tenant = $1 AND (expires IS NULL OR expires > " NOW ")",
                      tenant, ret, error);
}

int task_count_unfinished(Sql *sql, const char *tenant, uint64_t *ret, Error *error) {
    return read_total(
        sql, "SELECT count(*) AS total FROM sbx_tasks WHERE state IN ('queued', 'running') AND tenant = $1",
        tenant, ret, error);
}

int task_count_by_state(Sql *sql, json_t **ret, Error *error) {
    return sql_row(sql, ret, error,
                   "SELECT (SELECT count(*) FROM sbx_tasks WHERE state = 'queued') AS queued, "
                   "(SELECT count(*) FROM sbx_tasks WHERE state = 'running') AS running, "
                   "(SELECT count(*) FROM sbx_tasks WHERE state = 'finished') AS finished");
}

Attempt attempt_from_row(const json_t *row) {
    return (Attempt){.id = json_get_text(row, "id", ""),
                     .number = (int64_t)json_get_number(row, "attempt", 0)};
}

/* Chooses tasks by a condition in SQL. The condition refers to its values as $4, $5 and $6. */
typedef struct Selection {
    const char *condition;
    SqlValue values[3];
} Selection;

/* What is stored in a task that finishes. */
typedef struct Ending {
    const json_t *result;
    const TaskFiles *files;
    usec_t retention;
} Ending;

static int finish_in_transaction(Sql *sql, const Selection *which, const Ending *ending, Error *error) {
    auto_free char *result = json_dumps(ending->result, JSON_COMPACT);
    auto_free char *text = text_format("UPDATE sbx_tasks SET state = 'finished', result = $1, bytes = $2, "
                                       "lease = NULL, finished = sbx_now(), expires = sbx_now() + $3 "
                                       "WHERE %s RETURNING id",
                                       which->condition);
    auto_json json_t *rows = NULL;
    const json_t *row;
    size_t i;

    if (!result || !text)
        return error_oom(error);
    int count =
        sql_rows(sql, &rows, error, text, SQL_TEXT(result), SQL_NUMBER(task_files_size(ending->files)),
                 SQL_NUMBER(ending->retention), which->values[0], which->values[1], which->values[2]);
    if (count < 0)
        return count;
    json_array_foreach (rows, i, row) {
        const char *id = json_get_text(row, "id", "");
        int r = sql_run(sql, error, "DELETE FROM sbx_task_files WHERE task = $1", SQL_TEXT(id));
        if (r < 0)
            return r;
        r = insert_files(sql, id, ending->files, error);
        if (r < 0)
            return r;
    }
    return count;
}

/* Every task finishes through this function, so none keeps its inputs and secrets. Returns how many tasks
 * finished. */
static int finish_selected(Sql *sql, const Selection *which, const Ending *ending, Error *error) {
    int r = sql_begin(sql, error);
    if (r < 0)
        return r;
    r = finish_in_transaction(sql, which, ending, error);
    return sql_end(sql, r, error);
}

/* The same for tasks that have no output, only an outcome. */
static int finish_with_outcome(Sql *sql, const Selection *which, const Outcome *outcome, usec_t retention,
                               Error *error) {
    auto_json json_t *result = outcome_to_json(outcome, json_object());

    return finish_selected(sql, which, &(Ending){.result = result, .retention = retention}, error);
}

#define IS_CURRENT_ATTEMPT "id = $4 AND attempt = $5 AND state = 'running' AND ($6 = 0 OR lease < " NOW ")"

static Selection select_attempt(const char *condition, Attempt attempt) {
    return (Selection){condition,
                       {SQL_TEXT(attempt.id), SQL_NUMBER(attempt.number), SQL_NUMBER(attempt.if_expired)}};
}

/* Turns the number of tasks that finished into an AttemptEnd. An error passes through. */
static int attempt_end_of(int finished) {
    if (finished < 0)
        return finished;
    return finished > 0 ? ATTEMPT_FINISHED : ATTEMPT_STALE;
}

int task_finish(Sql *sql, Attempt attempt, const json_t *result, const TaskFiles *files, usec_t retention,
                Error *error) {
    Selection current = select_attempt(IS_CURRENT_ATTEMPT, attempt);
    Ending ending = {.result = result, .files = files, .retention = retention};

    int finished = finish_selected(sql, &current, &ending, error);
    return attempt_end_of(finished);
}

int task_give_back(Sql *sql, Attempt attempt, const Outcome *why, bool counts, usec_t retention,
                   Error *error) {
    Selection current = select_attempt(IS_CURRENT_ATTEMPT, attempt);
    Selection cancelled = select_attempt(IS_CURRENT_ATTEMPT " AND cancelled = 1", attempt);
    Outcome aborted = outcome_aborted();
    int refunded_attempts = counts ? 0 : 1;

    int requeued = sql_run(
        sql, error,
        "UPDATE sbx_tasks SET state = 'queued', lease = NULL, note = $1, attempts = attempts - $2 "
        "WHERE " IS_CURRENT_ATTEMPT " AND cancelled = $3 AND attempts - $2 < max_attempts RETURNING id",
        SQL_TEXT(why->why.message), SQL_NUMBER(refunded_attempts), SQL_NUMBER(0), current.values[0],
        current.values[1], current.values[2]);
    if (requeued < 0)
        return requeued;
    if (requeued > 0) {
        tasks_notify(sql, NOTICE_QUEUED);
        return ATTEMPT_REQUEUED;
    }

    int finished = finish_with_outcome(sql, &cancelled, &aborted, retention, error);
    if (finished == 0)
        finished = finish_with_outcome(sql, &current, why, retention, error);
    return attempt_end_of(finished);
}

/* The two steps need no common transaction. A task that is marked is never queued again, and if a worker
 * leases it between the steps, that worker ends it. */
int task_cancel(Sql *sql, const char *id, usec_t retention, Error *error) {
    Selection queued = {"id = $4 AND state = 'queued'", {SQL_TEXT(id)}};
    Outcome aborted = outcome_aborted();

    int marked = sql_run(
        sql, error, "UPDATE sbx_tasks SET cancelled = 1 WHERE id = $1 AND state <> 'finished' RETURNING id",
        SQL_TEXT(id));
    if (marked <= 0)
        return marked;
    int finished = finish_with_outcome(sql, &queued, &aborted, retention, error);
    if (finished < 0)
        return finished;
    tasks_notify(sql, finished == 0 ? NOTICE_CHANGED : NOTICE_QUEUED);
    return 0;
}

int task_fail_lane(Sql *sql, const char *lane, int64_t before, const Outcome *why, usec_t retention,
                   Error *error) {
    /* The state is tested twice, because a worker may lease a task after the subquery has chosen it. */
    Selection batch = {
        .condition =
            STATE_UNINDEXED " = 'queued' AND seq IN (SELECT seq FROM sbx_tasks "
                            "WHERE state = 'queued' AND lane = $4 AND created < $5 LIMIT " BATCH_SIZE ")",
        .values = {SQL_TEXT(lane), SQL_NUMBER(before)},
    };

    return finish_with_outcome(sql, &batch, why, retention, error);
}

int task_delete(Sql *sql, const char *id, Error *error) {
    return sql_run(sql, error, "DELETE FROM sbx_tasks WHERE id = $1", SQL_TEXT(id));
}

int task_expire(Sql *sql, Error *error) {
    return sql_run(sql, error,
                   "DELETE FROM sbx_tasks WHERE seq IN "
                   "(SELECT seq FROM sbx_tasks WHERE expires <= " NOW " LIMIT " BATCH_SIZE ") RETURNING seq");
}

int task_prune(Sql *sql, const char *tenant, Error *error) {
    return sql_run(sql, error,
                   "DELETE FROM sbx_tasks WHERE state = 'finished' AND tenant = $1 AND seq <= "
                   "(SELECT seq FROM sbx_tasks WHERE state = 'finished' AND tenant = $1 "
                   "ORDER BY seq DESC LIMIT 1 OFFSET $2)",
                   SQL_TEXT(tenant), SQL_NUMBER(FINISHED_KEPT_FOR_EACH_TENANT));
}

TaskJob task_job(const char *id, int64_t attempt) {
    TaskJob job;

    snprintf(job.text, sizeof job.text, "%.40s.%" PRId64, id, attempt);
    return job;
}
