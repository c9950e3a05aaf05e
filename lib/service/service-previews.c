/* Creating, listing and deleting previews. */
#include "service-previews.h"

#include "client-launch.h"
#include "paths.h"
#include "preview-access.h"
#include "registry.h"
#include "text-hash.h"

#define ID_PREFIX "pv_"
#define ID_RANDOM_LENGTH 24
#define TOKEN_RANDOM_LENGTH 40
/* The label of a sandbox of the API is hexadecimal, so it never starts with this. */
#define LOCAL_LABEL_PREFIX "u"
#define LOCAL_LABEL_RANDOM_LENGTH 23

#define LIFETIME_DEFAULT DAY
#define PREVIEWS_FOR_EACH_SANDBOX 1000

/* A row of the table `previews`, before it is stored. */
typedef struct NewPreview {
    char id[sizeof ID_PREFIX + ID_RANDOM_LENGTH];
    char token[sizeof PREVIEW_TOKEN_PREFIX + TOKEN_RANDOM_LENGTH]; /* Empty if it is public. */
    const char *label;
    const char *sandbox; /* NULL for a local user's. */
    uint16_t port;
    usec_t lifetime;
} NewPreview;

static int add_addresses(const Service *service, const json_t *row, const char *token, json_t *preview,
                         Error *error) {
    PreviewName name = {.port = (uint16_t)json_get_number(row, "port", 0)};
    PreviewBase base;

    if (name.port == PREVIEW_EVERY_PORT)
        return 0;
    int r = preview_base_parse(service->host.of[KEY_PREVIEW_URL].text, &base, error);
    if (r < 0)
        return r;
    snprintf(name.label, sizeof name.label, "%s", json_get_text(row, "label", ""));
    auto_free char *host = preview_name_format(&base, &name);
    if (!host)
        return error_oom(error);

    const char *scheme = base.is_https ? "https" : "http";
    const char *query = token ? "?" PREVIEW_TOKEN_PARAMETER "=" : "";
    json_t *addresses = json_pack("{s:s++,s:s+++++}", "origin", scheme, "://", host, "url", scheme, "://",
                                  host, "/", query, token ?: "");
    if (json_object_update_new(preview, addresses) < 0)
        return error_oom(error);
    return 0;
}

static int describe(const Service *service, const json_t *row, const char *token, json_t **ret,
                    Error *error) {
    auto_json json_t *preview =
        json_pack("{s:O,s:s,s:s*,s:O,s:b,s:s*,s:o,s:o*}", "id", json_object_get(row, "id"), "object",
                  "preview", "sandbox", json_get_text(row, "sandbox", NULL), "port",
                  json_object_get(row, "port"), "public", preview_is_public(row), "token", token, "created",
                  describe_seconds(row, "created"), "expires", describe_seconds(row, "expires"));
    if (!preview)
        return error_oom(error);

    int r = add_addresses(service, row, token, preview, error);
    if (r < 0)
        return r;
    *ret = TAKE(preview);
    return 0;
}

static int check_right(Request *request, bool is_public, Error *error) {
    const Caller *caller = &request->caller;

    if (is_public && !caller->is_root && !json_get_flag(caller->rights, "public_ports")) {
        int r = refuse(error, "not_allowed", "%s",
                       caller->is_user
                           ? "only root may make a port public"
                           : "only a key whose rights include \"public_ports\" may make a port public");
        return blame_member(&request->blame, "public", r);
    }
    return 0;
}

static int check_may_create(Request *request, const PreviewOptions *options, Error *error) {
    int r = check_right(request, options->is_public, error);
    if (r < 0)
        return r;
    if (access(SBX_PREVIEW_MARK, F_OK) < 0)
        return refuse(error, "previews_off",
                      "previews are turned off on this host; an admin can enable sbx-preview.socket");
    return 0;
}

static int fill_at_random(char *out, size_t size, const char *prefix, Error *error) {
    size_t length = strlen(prefix);

    snprintf(out, size, "%s", prefix);
    int r = text_random(out + length, size - length);
    if (r < 0)
        return error_system(error, r, "cannot generate a preview's names");
    return 0;
}

/* A port has one public preview at most, so deleting that one makes the port private again. */
static int choose_id_and_token(NewPreview *preview, bool is_public, Error *error) {
    if (is_public) {
        char port[sizeof "65535"];
        snprintf(port, sizeof port, "%u", preview->port);
        snprintf(preview->id, sizeof preview->id, ID_PREFIX "%.*s", ID_RANDOM_LENGTH,
                 hash_texts(preview->label, port).text);
        return 0;
    }
    int r = fill_at_random(preview->id, sizeof preview->id, ID_PREFIX, error);
    if (r < 0)
        return r;
    return fill_at_random(preview->token, sizeof preview->token, PREVIEW_TOKEN_PREFIX, error);
}

/* Deletes the tenant's rows that admit nobody any more, and every tenant's that have expired. */
static int delete_dead_rows(Sql *sql, const char *tenant, Error *error) {
    int r = sql_run(sql, error, "DELETE FROM previews WHERE expires <= sbx_now()");
    if (r < 0)
        return r;
    return sql_run(sql, error,
                   "DELETE FROM previews WHERE tenant = $1 AND (NOT (" PREVIEW_IS_VALID ") OR "
                   "sandbox IS NOT NULL AND NOT EXISTS "
                   "(SELECT 1 FROM resources WHERE resources.id = previews.sandbox AND ended IS NULL))",
                   SQL_TEXT(tenant));
}

static int insert_within_quota(Sql *sql, const Caller *caller, const NewPreview *preview, json_t **ret_row,
                               Error *error) {
    TokenHash hash = preview_token_hash(preview->token);

    int r = delete_dead_rows(sql, caller->tenant, error);
    if (r < 0)
        return r;
    int count =
        sql_run(sql, error, "SELECT seq FROM previews WHERE tenant = $1 AND sandbox IS $2 AND id != $3",
                SQL_TEXT(caller->tenant), SQL_TEXT(preview->sandbox), SQL_TEXT(preview->id));
    if (count < 0)
        return count;
    if (count >= PREVIEWS_FOR_EACH_SANDBOX)
        return refuse(error, "quota",
                      "that would pass the limit of %d previews; delete one, or let one expire",
                      PREVIEWS_FOR_EACH_SANDBOX);

    return sql_row(
        sql, ret_row, error,
        "INSERT OR REPLACE INTO previews "
        "(id, label, port, tenant, sandbox, key, uid, sha256, created, expires) "
        "VALUES ($1, $2, $3, $4, $5, $6, nullif($7, -1), $8, sbx_now(), sbx_now() + nullif($9, 0)) "
        "RETURNING *",
        SQL_TEXT(preview->id), SQL_TEXT(preview->label), SQL_NUMBER(preview->port), SQL_TEXT(caller->tenant),
        SQL_TEXT(preview->sandbox), SQL_TEXT(caller->is_user ? NULL : caller->key),
        SQL_NUMBER(caller->is_user ? (int64_t)caller->uid : -1),
        SQL_TEXT(preview->token[0] ? hash.text : NULL),
        SQL_NUMBER(preview->lifetime == FOREVER ? 0 : preview->lifetime));
}

static int store(Request *request, NewPreview *preview, bool is_public, json_t **ret, Error *error) {
    auto_json json_t *row = NULL;
    Sql *sql;

    int r = choose_id_and_token(preview, is_public, error);
    if (r < 0)
        return r;
    r = registry_open(request->service, &sql, error);
    if (r < 0)
        return r;
    r = sql_begin(sql, error);
    if (r < 0)
        return r;
    r = insert_within_quota(sql, &request->caller, preview, &row, error);
    r = sql_end(sql, r, error);
    if (r < 0)
        return r;
    return describe(request->service, row, is_public ? NULL : preview->token, ret, error);
}

/* A paused sandbox may have previews, and asking for one does not wake it. */
static int check_has_not_ended(Request *request, Error *error) {
    Connection *connection = &request->target.connection;

    int r = client_connect(connection, error);
    if (r != -ESHUTDOWN)
        return r;
    (void)client_explain(connection, r, error);
    *error = (Error){0};
    return connection->paused ? 0 : r;
}

/* A host name cannot have the underscore of the id's prefix. */
static const char *label_of(const char *sandbox) {
    return strchr(sandbox, '_') + 1;
}

int previews_create(Request *request, const char *sandbox, const PreviewOptions *options, json_t **ret,
                    Error *error) {
    int r = target_find(request, sandbox, error);
    if (r < 0)
        return r;
    r = check_may_create(request, options, error);
    if (r < 0)
        return r;
    r = check_has_not_ended(request, error);
    if (r < 0)
        return r;

    NewPreview preview = {.label = label_of(sandbox), .sandbox = sandbox, .port = options->port};
    preview.lifetime = options->lifetime ?: (options->is_public ? FOREVER : LIFETIME_DEFAULT);
    return store(request, &preview, options->is_public, ret, error);
}

int previews_add_for_every_port(Request *request, const char *sandbox, bool is_public, json_t **ret,
                                Error *error) {
    NewPreview preview = {
        .label = label_of(sandbox), .sandbox = sandbox, .port = PREVIEW_EVERY_PORT, .lifetime = FOREVER};

    int r = target_find(request, sandbox, error);
    if (r < 0)
        return r;
    r = check_right(request, is_public, error);
    if (r < 0)
        return r;
    return store(request, &preview, is_public, ret, error);
}

/* The label is random, because a name may pass to another sandbox, and an origin must not. The row always
 * expires, because a process that is killed cannot delete it. */
int previews_create_local(Request *request, const PreviewOptions *options, json_t **ret, Error *error) {
    char label[sizeof LOCAL_LABEL_PREFIX + LOCAL_LABEL_RANDOM_LENGTH];

    if (!request->caller.is_user)
        return refuse(error, "not_allowed", "only a user of this host may do this, on the local socket");
    int r = check_may_create(request, options, error);
    if (r < 0)
        return r;
    r = fill_at_random(label, sizeof label, LOCAL_LABEL_PREFIX, error);
    if (r < 0)
        return r;

    NewPreview preview = {
        .label = label, .port = options->port, .lifetime = options->lifetime ?: LIFETIME_DEFAULT};
    return store(request, &preview, options->is_public, ret, error);
}

int previews_list(Request *request, const char *sandbox, const Page *page, json_t **ret, Error *error) {
    auto_json json_t *rows = NULL, *previews = json_array();
    const json_t *row;
    size_t i;
    Sql *sql;

    int r = target_find(request, sandbox, error);
    if (r < 0)
        return r;
    r = registry_open(request->service, &sql, error);
    if (r < 0)
        return r;
    r = sql_rows(sql, &rows, error,
                 "SELECT * FROM previews WHERE tenant = $1 AND sandbox = $2 AND " PREVIEW_IS_VALID
                 " ORDER BY seq DESC",
                 SQL_TEXT(request->caller.tenant), SQL_TEXT(sandbox));
    if (r < 0)
        return r;

    json_array_foreach (rows, i, row) {
        json_t *preview = NULL;
        r = describe(request->service, row, NULL, &preview, error);
        if (r < 0)
            return r;
        if (json_array_append_new(previews, preview) < 0)
            return error_oom(error);
    }
    return describe_page_of_all(page, previews, ret, &request->blame, error);
}

int previews_delete(Request *request, const char *id, Error *error) {
    Sql *sql;

    int r = registry_open(request->service, &sql, error);
    if (r < 0)
        return r;
    r = sql_run(sql, error, "DELETE FROM previews WHERE id = $1 AND (tenant = $2 OR $3) RETURNING seq",
                SQL_TEXT(id), SQL_TEXT(request->caller.tenant), SQL_NUMBER(request->caller.is_root));
    if (r < 0)
        return r;
    if (r == 0)
        return refuse(error, "no_preview", "you have no preview %s", id);
    /* A power cut must not open the port again. */
    return registry_sync(request->service, error);
}
