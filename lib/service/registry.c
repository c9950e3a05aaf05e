/* The registry's schema, and the connection to it. */
#include "registry.h"

/* A released migration must never change. To change the schema, add another. */
static const char schema_1[] =
    "CREATE TABLE keys (seq INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, "
    "sha256 TEXT NOT NULL UNIQUE, name TEXT NOT NULL, tenant TEXT NOT NULL, rights TEXT NOT NULL, "
    "created INTEGER NOT NULL, revoked INTEGER);"

    "CREATE TABLE resources (seq INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, "
    "kind TEXT NOT NULL, tenant TEXT NOT NULL, creation TEXT NOT NULL, name TEXT NOT NULL, "
    "metadata TEXT NOT NULL, ready INTEGER NOT NULL DEFAULT 0, created INTEGER NOT NULL, "
    "started INTEGER NOT NULL, ended INTEGER);"
    "CREATE INDEX resources_live ON resources (tenant, kind, seq) WHERE ended IS NULL;"
    "CREATE INDEX resources_creation ON resources (creation);"
    "CREATE INDEX resources_ended ON resources (ended) WHERE ended IS NOT NULL;"

    "CREATE TABLE answers (seq INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT NOT NULL UNIQUE, "
    "tenant TEXT NOT NULL, fingerprint TEXT NOT NULL, seed TEXT NOT NULL, "
    "created INTEGER NOT NULL, answer TEXT);"
    "CREATE INDEX answers_tenant ON answers (tenant, seq);"
    "CREATE INDEX answers_created ON answers (created);";

static const char schema_2[] =
    /* The key that made a resource, a sandbox's name among its tenant's, and the highest totals seen. */
    "ALTER TABLE resources ADD COLUMN key TEXT;"
    "ALTER TABLE resources ADD COLUMN alias TEXT;"
    "ALTER TABLE resources ADD COLUMN usage TEXT;"
    "CREATE INDEX resources_name ON resources (name);"
    "CREATE INDEX resources_alias ON resources (tenant, alias) WHERE alias IS NOT NULL;"
    /* Version 1 did not record the key. It is certain if the tenant had only one valid key at the time. */
    "UPDATE resources SET key = (SELECT CASE WHEN count(*) = 1 THEN min(keys.id) END FROM keys "
    "WHERE keys.tenant = resources.tenant AND keys.created <= resources.created "
    "AND (keys.revoked IS NULL OR keys.revoked >= resources.created));"

    "CREATE TABLE previews (seq INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, "
    "label TEXT NOT NULL, port INTEGER NOT NULL, tenant TEXT NOT NULL, sandbox TEXT, key TEXT, "
    "uid INTEGER, sha256 TEXT, created INTEGER NOT NULL, expires INTEGER);"
    "CREATE INDEX previews_label ON previews (label, sha256);"
    "CREATE INDEX previews_tenant ON previews (tenant, sandbox);"
    "CREATE INDEX previews_expires ON previews (expires) WHERE expires IS NOT NULL;"

    /* An image is a row of resources. */
    "CREATE TABLE image_names (tenant TEXT NOT NULL, name TEXT NOT NULL, image TEXT NOT NULL, "
    "PRIMARY KEY (tenant, name));";

/* What sbx-e2b keeps about a sandbox or a snapshot. It goes when the row of that resource does. */
static const char schema_3[] =
    "CREATE TABLE e2b_records (resource TEXT PRIMARY KEY, record TEXT NOT NULL);"
    "CREATE TABLE e2b_tokens (resource TEXT NOT NULL, key TEXT NOT NULL, access TEXT NOT NULL, "
    "traffic TEXT NOT NULL, PRIMARY KEY (resource, key));"
    "CREATE TABLE e2b_samples (resource TEXT NOT NULL, second INTEGER NOT NULL, sample TEXT NOT NULL, "
    "PRIMARY KEY (resource, second));"
    "CREATE TRIGGER e2b_cleanup AFTER DELETE ON resources BEGIN "
    "DELETE FROM e2b_records WHERE resource = old.id; "
    "DELETE FROM e2b_tokens WHERE resource = old.id; DELETE FROM e2b_samples WHERE resource = old.id; END;";

/* A closed sandbox belongs to a build. */
static const char schema_4[] = "ALTER TABLE resources ADD COLUMN closed INTEGER NOT NULL DEFAULT 0;";

static const SqlMigration migrations[] = {
    {.sqlite = schema_1}, {.sqlite = schema_2}, {.sqlite = schema_3}, {.sqlite = schema_4}};

int registry_open(Service *service, Sql **ret, Error *error) {
    Sql *sql = &service->registry;

    *ret = sql;
    if (sql_is_open(sql))
        return 0;
    auto_free char *path = text_format("%s/" REGISTRY_FILE, service->folder);
    if (!path)
        return error_oom(error);
    int r = sql_open_sqlite(path, false, sql, error);
    if (r < 0)
        return r;
    r = sql_migrate(sql, migrations, COUNT_OF(migrations), error);
    if (r < 0)
        sql_close(sql);
    return r;
}

/* Syncing one commit syncs the whole write-ahead log before it, so this makes a commit that changes
 * nothing. */
int registry_sync(Service *service, Error *error) {
    Sql *sql;

    int r = registry_open(service, &sql, error);
    if (r < 0)
        return r;
    r = sql_run(sql, error, "PRAGMA synchronous = FULL");
    if (r < 0)
        return r;
    r = sql_run(sql, error, "PRAGMA user_version = 0");
    (void)sql_run(sql, &(Error){0}, "PRAGMA synchronous = NORMAL");
    return r;
}
