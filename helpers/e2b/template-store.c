#include "template-store.h"

#include <sodium.h>

#include "description.h"
#include "named-lock.h"
#include "tenant-images.h"

/* Of each tenant's builds, the newest keep their logs, and more keep their status. One that is under way, or
 * whose image still exists, is never forgotten. */
#define LOGS_KEPT 64
#define BUILDS_KEPT 256

#define LOCK_KIND "template-build"
#define INTERRUPTED                                                                                          \
    "the build was cut short, because sbx-e2b or its host was restarted; build the template again"

/* A released migration must never change. To change the schema, add another. */
static const char schema_1[] =
    "CREATE TABLE builds (seq INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, tenant TEXT NOT "
    "NULL, "
    "template TEXT NOT NULL, created INTEGER NOT NULL, status TEXT NOT NULL, wish TEXT NOT NULL, message "
    "TEXT, "
    "step TEXT, image TEXT, state TEXT);"
    "CREATE INDEX builds_tenant ON builds (tenant, seq);"
    "CREATE INDEX builds_image ON builds (image) WHERE image IS NOT NULL;"

    "CREATE TABLE log (seq INTEGER PRIMARY KEY, build INTEGER NOT NULL, time INTEGER NOT NULL, "
    "level TEXT NOT NULL, step TEXT NOT NULL, message TEXT NOT NULL);"
    "CREATE INDEX log_build ON log (build, seq, level);"
    "CREATE TRIGGER builds_delete AFTER DELETE ON builds BEGIN DELETE FROM log WHERE build = old.seq; END;"

    "CREATE TABLE secrets (name TEXT PRIMARY KEY, value TEXT NOT NULL);";

static const SqlMigration migrations[] = {{.sqlite = schema_1}};

int template_store_open(Request *request, TemplateStore *ret, Error *error) {
    auto_sql Sql sql = {0};

    auto_free char *path = text_format("%s/e2b-templates.db", request->service->folder);
    if (!path)
        return error_oom(error);
    int r = sql_open_sqlite(path, /* durable= */ false, &sql, error);
    if (r < 0)
        return r;
    r = sql_migrate(&sql, migrations, COUNT_OF(migrations), error);
    if (r < 0)
        return r;
    *ret = (TemplateStore){.request = request, .sql = sql_take(&sql)};
    return 0;
}

void template_store_done(TemplateStore *store) {
    sql_close(&store->sql);
}

int template_store_secret(TemplateStore *store, uint8_t ret[static UPLOAD_SECRET_SIZE], Error *error) {
    char text[2 * UPLOAD_SECRET_SIZE + 1];
    uint8_t bytes[UPLOAD_SECRET_SIZE];
    auto_json json_t *row = NULL;

    randombytes_buf(bytes, sizeof bytes);
    sodium_bin2hex(text, sizeof text, bytes, sizeof bytes);
    int r =
        sql_run(&store->sql, error, "INSERT OR IGNORE INTO secrets VALUES ('uploads', $1)", SQL_TEXT(text));
    if (r < 0)
        return r;
    r = sql_row(&store->sql, &row, error, "SELECT value FROM secrets WHERE name = $1", SQL_TEXT("uploads"));
    if (r < 0)
        return r;

    const char *stored = json_get_text(row, "value", "");
    if (strlen(stored) != strlen(text) ||
        sodium_hex2bin(ret, UPLOAD_SECRET_SIZE, stored, strlen(stored), NULL, NULL, NULL) < 0)
        return sql_failed(error, "the secret for uploads is damaged");
    return 0;
}

static SqlValue tenant_of(const TemplateStore *store) {
    return SQL_TEXT(store->request->caller.tenant);
}

static SqlValue seq_of(const json_t *build) {
    return SQL_NUMBER(json_get_number(build, "seq", 0));
}

static bool has_status(const json_t *build, const char *status) {
    return str_equal(json_get_text(build, "status", ""), status);
}

/* Marks a build whose process has died as failed. Returns 1 if the process is alive. */
static int settle(TemplateStore *store, const json_t *build, Error *error) {
    if (!has_status(build, "building"))
        return 0;
    auto_close int lock =
        lock_take(store->request->service->folder, LOCK_KIND, json_get_text(build, "id", ""), 0);
    if (lock < 0)
        return 1;
    /* This changes nothing if the build has ended since its row was read. */
    return builds_fail(store, build, NULL, INTERRUPTED, error);
}

/* Returns 1 if the build must not be forgotten. */
static int is_needed(TemplateStore *store, const json_t *build, Error *error) {
    const char *image = json_get_text(build, "image", NULL);

    if (!image)
        return settle(store, build, error);
    if (!json_get_number(build, "is_last", 0))
        return 0;
    return tenant_image_find(store->request, image, &(ImageName){0}, error);
}

static int forget_oldest(TemplateStore *store, Error *error) {
    auto_json json_t *rows = NULL;
    const json_t *row;
    size_t i;

    int r = sql_rows(&store->sql, &rows, error,
                     "SELECT seq, id, status, image, seq = (SELECT max(seq) FROM builds AS other "
                     "WHERE other.image = builds.image) AS is_last "
                     "FROM builds WHERE tenant = $1 ORDER BY seq DESC LIMIT -1 OFFSET $2",
                     tenant_of(store), SQL_NUMBER(BUILDS_KEPT));
    if (r < 0)
        return r;
    json_array_foreach (rows, i, row) {
        r = is_needed(store, row, error);
        if (r == 0)
            r = sql_run(&store->sql, error, "DELETE FROM builds WHERE seq = $1", seq_of(row));
        if (r < 0)
            return r;
    }
    return sql_run(&store->sql, error,
                   "DELETE FROM log WHERE build IN (SELECT seq FROM builds WHERE tenant = $1 "
                   "AND status IN ('ready', 'error') ORDER BY seq DESC LIMIT -1 OFFSET $2)",
                   tenant_of(store), SQL_NUMBER(LOGS_KEPT));
}

BuildId build_id_from_hash(TextHash hash) {
    const char *digits = hash.text;
    BuildId id;

    snprintf(id.text, sizeof id.text, "%.8s-%.4s-4%.3s-8%.3s-%.12s", digits, digits + 8, digits + 13,
             digits + 17, digits + 20);
    return id;
}

int builds_add(TemplateStore *store, const char *template, const json_t *wish, BuildId *ret, Error *error) {
    BuildId id = build_id_from_hash(hash_texts("build", store->request->idempotency.seed.text));

    auto_free char *wish_text = json_dumps(wish, JSON_FLAGS);
    if (!wish_text)
        return error_oom(error);
    int r = forget_oldest(store, error);
    if (r < 0)
        return r;
    r = sql_run(&store->sql, error,
                "INSERT INTO builds (id, tenant, template, created, status, wish) "
                "VALUES ($1, $2, $3, sbx_now(), 'waiting', $4)",
                SQL_TEXT(id.text), tenant_of(store), SQL_TEXT(template), SQL_TEXT(wish_text));
    if (r < 0)
        return r;
    *ret = id;
    return 0;
}

static int read_build(TemplateStore *store, const char *template, const char *id, json_t **ret,
                      Error *error) {
    return sql_row(&store->sql, ret, error,
                   "SELECT * FROM builds WHERE tenant = $1 AND template = $2 AND id = $3", tenant_of(store),
                   SQL_TEXT(template), SQL_TEXT(id));
}

int builds_find(TemplateStore *store, const char *template, const char *id, json_t **ret, Error *error) {
    auto_json json_t *row = NULL;

    int r = read_build(store, template, id, &row, error);
    if (r <= 0)
        return r;
    r = settle(store, row, error);
    if (r < 0)
        return r;
    return read_build(store, template, id, ret, error);
}

int builds_find_by_image(TemplateStore *store, const char *image, json_t **ret, Error *error) {
    return sql_row(&store->sql, ret, error,
                   "SELECT * FROM builds WHERE tenant = $1 AND image = $2 ORDER BY seq DESC LIMIT 1",
                   tenant_of(store), SQL_TEXT(image));
}

int builds_find_last_ready(TemplateStore *store, const char *template, json_t **ret, Error *error) {
    return sql_row(&store->sql, ret, error,
                   "SELECT * FROM builds WHERE tenant = $1 AND template = $2 AND status = 'ready' "
                   "ORDER BY seq DESC LIMIT 1",
                   tenant_of(store), SQL_TEXT(template));
}

int builds_begin(TemplateStore *store, const json_t *build, Error *error) {
    const char *id = json_get_text(build, "id", "");

    auto_close int lock = lock_take(store->request->service->folder, LOCK_KIND, id, 0);
    if (lock < 0 && lock != -EBUSY)
        return error_system(error, lock, "cannot lock the build");
    int begun = 0;
    if (lock >= 0)
        begun = sql_run(
            &store->sql, error,
            "UPDATE builds SET status = 'building' WHERE seq = $1 AND status = 'waiting' RETURNING seq",
            seq_of(build));
    if (begun < 0)
        return begun;
    if (begun == 0)
        return refuse(error, "bad_request", "the build %s has been started before; request a new one", id);
    return take_fd(&lock);
}

int builds_succeed(TemplateStore *store, const json_t *build, const char *image, const json_t *state,
                   Error *error) {
    auto_free char *state_text = json_dumps(state, JSON_FLAGS);
    if (!state_text)
        return error_oom(error);
    return sql_run(&store->sql, error,
                   "UPDATE builds SET status = 'ready', image = $2, state = $3 WHERE seq = $1", seq_of(build),
                   SQL_TEXT(image), SQL_TEXT(state_text));
}

int builds_fail(TemplateStore *store, const json_t *build, const char *step, const char *message,
                Error *error) {
    return sql_run(&store->sql, error,
                   "UPDATE builds SET status = 'error', step = $2, message = $3 "
                   "WHERE seq = $1 AND status = 'building'",
                   seq_of(build), SQL_TEXT(step), SQL_TEXT(message));
}

int builds_count_running(TemplateStore *store, const char *template, Error *error) {
    auto_json json_t *rows = NULL;
    const json_t *row;
    int count = 0;
    size_t i;

    int r = sql_rows(&store->sql, &rows, error,
                     "SELECT seq, id, status FROM builds WHERE tenant = $1 AND template = $2",
                     tenant_of(store), SQL_TEXT(template));
    if (r < 0)
        return r;
    json_array_foreach (rows, i, row) {
        r = settle(store, row, error);
        if (r < 0)
            return r;
        count += r;
    }
    return count;
}

int builds_forget(TemplateStore *store, const char *template, Error *error) {
    return sql_run(
        &store->sql, error,
        "DELETE FROM builds WHERE tenant = $1 AND template = $2 AND status != 'building' RETURNING seq",
        tenant_of(store), SQL_TEXT(template));
}

int builds_log(TemplateStore *store, const json_t *build, const LogEntry *entry, Error *error) {
    return sql_run(&store->sql, error,
                   "INSERT INTO log (build, time, level, step, message) VALUES ($1, sbx_now(), $2, $3, $4)",
                   seq_of(build), SQL_TEXT(entry->level), SQL_TEXT(entry->step), SQL_TEXT(entry->message));
}

int builds_read_log(TemplateStore *store, const json_t *build, const LogQuery *query, json_t **ret,
                    Error *error) {
    if (query->step)
        return sql_rows(
            &store->sql, ret, error,
            "SELECT * FROM (SELECT * FROM log WHERE build = $1 AND step = $2 AND instr($3, level) "
            "ORDER BY seq DESC LIMIT $4) ORDER BY seq",
            seq_of(build), SQL_TEXT(query->step), SQL_TEXT(query->levels), SQL_NUMBER(query->limit));
    return sql_rows(&store->sql, ret, error,
                    "SELECT * FROM log WHERE build = $1 AND instr($2, level) ORDER BY seq LIMIT $3 OFFSET $4",
                    seq_of(build), SQL_TEXT(query->levels), SQL_NUMBER(query->limit),
                    SQL_NUMBER(query->offset));
}
