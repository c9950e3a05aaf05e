/* Keeps each sandbox's highest totals in its row of the registry. */
#include "usage-store.h"

#include "client-launch.h"
#include "registry.h"

static int merge_in_transaction(Sql *sql, const char *id, Usage *total, Error *error) {
    auto_json json_t *row = NULL;

    int r = sql_row(sql, &row, error, "SELECT usage FROM resources WHERE id = $1", SQL_TEXT(id));
    if (r < 0)
        return r;
    auto_json json_t *stored = sql_json(row, "usage");
    Usage earlier = usage_from_json(stored);
    usage_raise(total, &earlier);

    auto_json json_t *merged = usage_to_json(total);
    auto_free char *text = json_dumps(merged, JSON_COMPACT);
    if (!text)
        return error_oom(error);
    return sql_run(sql, error, "UPDATE resources SET usage = $2 WHERE id = $1", SQL_TEXT(id), SQL_TEXT(text));
}

int usage_merge(Service *service, const json_t *row, Usage *total, Error *error) {
    Sql *sql;

    int r = registry_open(service, &sql, error);
    if (r < 0)
        return r;
    r = sql_begin(sql, error);
    if (r < 0)
        return r;
    r = merge_in_transaction(sql, json_get_text(row, "id", ""), total, error);
    return sql_end(sql, r, error);
}

static void remember_through(Service *service, const json_t *row, Connection *connection) {
    Error ignored = {0};
    SandboxUsage usage;

    if (client_read_usage(connection, &usage, &ignored) >= 0)
        (void)usage_merge(service, row, &usage.total, &ignored);
}

void usage_remember(Service *service, const json_t *row) {
    auto_connection Connection connection = CONNECTION_NONE;

    if (client_name(&connection, json_get_text(row, "name", ""), &(Error){0}) >= 0)
        remember_through(service, row, &connection);
}

int usage_discard_and_remember(Service *service, const json_t *row, Connection *connection, Error *error) {
    Slot slot;

    /* The saved state of a paused sandbox may be the only place that still has its totals. */
    if (slot_read(connection->name, &slot) < 0)
        usage_remember(service, row);
    int r = client_discard(connection, DISCARD_UNTIL_ENDED, error);
    if (r >= 0 && connection->run >= 0)
        remember_through(service, row, connection);
    return r;
}
