/* The queue in the task store, and the leases on running tasks. */
#include "task-queue.h"

#define FIRST_IN_LANE(lane)                                                                                  \
    "SELECT seq FROM sbx_tasks WHERE state = 'queued' AND lane = " lane " "                                  \
    "ORDER BY priority DESC, seq LIMIT 1"

#define NEXT_LANE_AFTER(lane)                                                                                \
    "(SELECT lane FROM sbx_tasks WHERE state = 'queued' AND lane > " lane " ORDER BY lane LIMIT 1)"

/* Defines the table `lanes`, with the names of the lanes above $1. SELECT DISTINCT would read the whole
 * queue. This jumps from each lane to the next through the index. */
// clang-format off
#define WITH_LANES                                                                                           \
    "WITH RECURSIVE lanes (name) AS (SELECT " NEXT_LANE_AFTER("$1")                                          \
    " UNION ALL SELECT " NEXT_LANE_AFTER("lanes.name") " FROM lanes WHERE name IS NOT NULL) "

#define LEASE_FIRST_IN_LANE(locking)                                                                         \
    "UPDATE sbx_tasks SET state = 'running', attempt = attempt + 1, attempts = attempts + 1, "               \
    "worker = $2, host = $3, started = sbx_now(), lease = sbx_now() + $4 "                                   \
    "WHERE seq = (" FIRST_IN_LANE("$1") locking ") "                                                         \
    "AND EXISTS (SELECT 1 FROM sbx_workers WHERE id = $2 AND draining = 0) RETURNING id, attempt"
// clang-format on

/* A tenant's name never contains a space, so the name can be split again. */
char *lane_name(const char *tenant, const json_t *needs) {
    auto_free char *text = json_dumps(needs, JSON_COMPACT | JSON_SORT_KEYS);
    if (!text)
        return NULL;
    return text_format("%s %s", tenant, text);
}

json_t *lane_needs(const char *lane) {
    return json_loads(strchr(lane, ' ') ?: "", 0, NULL);
}

int needs_hide_from_released_workers(json_t *needs) {
    json_t *members = json_pack("{s:s,s:O*}", "image", IMAGE_OF_LATER_WORKERS, "real_image",
                                json_object_get(needs, "image"));

    return json_object_update_new(needs, members) < 0 ? -ENOMEM : 0;
}

const char *needs_image(const json_t *needs) {
    const char *image = json_get_text(needs, "image", "");

    return str_equal(image, IMAGE_OF_LATER_WORKERS) ? json_get_text(needs, "real_image", NULL) : image;
}

int lanes_count_others(Sql *sql, const char *tenant, const char *lane, Error *error) {
    return sql_run(sql, error,
                   WITH_LANES
                   "SELECT name FROM lanes WHERE substr(name, 1, length($2) + 1) = $2 || ' ' AND name <> $3",
                   SQL_TEXT(""), SQL_TEXT(tenant), SQL_TEXT(lane));
}

int lanes_list_unfinished(Sql *sql, const char *tenant, json_t **ret_rows, Error *error) {
    return sql_rows(
        sql, ret_rows, error,
        "SELECT DISTINCT lane FROM sbx_tasks WHERE state IN ('queued', 'running') AND tenant = $1",
        SQL_TEXT(tenant));
}

int lanes_list_leased(Sql *sql, const WorkerId *worker, json_t **ret_rows, Error *error) {
    return sql_rows(sql, ret_rows, error,
                    "SELECT DISTINCT lane FROM sbx_tasks WHERE state = 'running' AND worker = $1",
                    SQL_TEXT(worker->text));
}

static int compare_column(const json_t *a, const json_t *b, const char *column) {
    json_int_t x = json_integer_value(json_object_get(a, column));
    json_int_t y = json_integer_value(json_object_get(b, column));

    if (x == y)
        return 0;
    return x < y ? -1 : 1;
}

static int compare_heads(const void *left, const void *right) {
    const json_t *a = *(json_t *const *)left, *b = *(json_t *const *)right;

    int order = compare_column(a, b, "running");
    if (order == 0)
        order = compare_column(a, b, "served");
    if (order == 0)
        order = strcmp(json_get_text(a, "tenant", ""), json_get_text(b, "tenant", ""));
    if (order == 0)
        order = compare_column(b, a, "priority");
    if (order == 0)
        order = compare_column(a, b, "seq");
    return order;
}

static int sort_heads(json_t *heads) {
    size_t count = json_array_size(heads);

    auto_free json_t **sorted = calloc(count + 1, sizeof(json_t *));
    if (!sorted)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++)
        sorted[i] = json_incref(json_array_get(heads, i));
    qsort((void *)sorted, count, sizeof(json_t *), compare_heads);
    for (size_t i = 0; i < count; i++)
        json_array_set_new(heads, i, sorted[i]);
    return 0;
}

int lanes_list(Sql *sql, json_t **ret, Error *error) {
    auto_json json_t *heads = NULL;
    json_t *head;
    size_t i;

    int count = sql_rows(
        sql, &heads, error,
        WITH_LANES
        "SELECT head.lane, head.tenant, head.priority, head.seq, head.created, sbx_now() AS now, "
        "(SELECT count(*) FROM sbx_tasks WHERE state = 'running' AND tenant = head.tenant) AS running, "
        "(SELECT max(started) FROM sbx_tasks WHERE tenant = head.tenant AND started IS NOT NULL) AS served "
        "FROM lanes CROSS JOIN sbx_tasks AS head WHERE head.seq = (" FIRST_IN_LANE("lanes.name") ")",
        SQL_TEXT(""));
    if (count < 0)
        return count;
    json_array_foreach (heads, i, head)
        json_object_set_new(head, "needs", lane_needs(json_get_text(head, "lane", "")));
    if (sort_heads(heads) < 0)
        return error_oom(error);
    *ret = TAKE(heads);
    return count;
}

int lane_list_next(Sql *sql, const char *lane, json_t **ret_rows, Error *error) {
    return sql_rows(sql, ret_rows, error,
                    "SELECT id, attempt FROM sbx_tasks WHERE state = 'queued' AND lane = $1 "
                    "ORDER BY priority DESC, seq "
                    "LIMIT (SELECT count(*) FROM sbx_tasks WHERE state = 'running' AND lane = $1)",
                    SQL_TEXT(lane));
}

int lane_lease(Sql *sql, const char *lane, const WorkerId *worker, usec_t duration, json_t **ret_row,
               Error *error) {
    /* SQLite has one writer at a time, so it needs no lock on the row. */
    const char *statement =
        sql->is_postgres ? LEASE_FIRST_IN_LANE(" FOR UPDATE SKIP LOCKED") : LEASE_FIRST_IN_LANE("");

    return sql_row(sql, ret_row, error, statement, SQL_TEXT(lane), SQL_TEXT(worker->text),
                   SQL_TEXT(worker->host), SQL_NUMBER(duration));
}

int leases_renew(Sql *sql, const WorkerId *worker, usec_t duration, json_t **ret_rows, Error *error) {
    return sql_rows(sql, ret_rows, error,
                    "UPDATE sbx_tasks SET lease = sbx_now() + $2 WHERE state = 'running' AND worker = $1 "
                    "RETURNING id, attempt, cancelled, lane",
                    SQL_TEXT(worker->text), SQL_NUMBER(duration));
}

int leases_list_expired(Sql *sql, const WorkerId *self, json_t **ret_rows, Error *error) {
    return sql_rows(sql, ret_rows, error,
                    "SELECT id, attempt, host FROM sbx_tasks "
                    "WHERE state = 'running' AND lease < (SELECT sbx_now()) AND worker <> $1 LIMIT 1000",
                    SQL_TEXT(self->text));
}
