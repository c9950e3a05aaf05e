/* Which preview admits a visitor. */
#include "preview-access.h"

#include <sodium.h>

#include "registry.h"
#include "service-previews.h"

TokenHash preview_token_hash(const char *token) {
    uint8_t bytes[crypto_hash_sha256_BYTES];
    TokenHash hash;

    crypto_hash_sha256(bytes, (const uint8_t *)token, strlen(token));
    sodium_bin2hex(hash.text, sizeof hash.text, bytes, sizeof bytes);
    return hash;
}

/* The lookup compares hashes, so its timing reveals nothing about a token. */
int preview_find(Service *service, const PreviewName *name, const char *token, json_t **ret_row,
                 Error *error) {
    TokenHash hash = preview_token_hash(token ?: "");
    Sql *sql;

    int r = registry_open(service, &sql, error);
    if (r < 0)
        return r;
    return sql_row(sql, ret_row, error,
                   "SELECT *, (SELECT rights FROM keys WHERE keys.id = previews.key) AS rights FROM previews "
                   "WHERE label = $1 AND sha256 IS $2 AND port IN ($3, $4) AND " PREVIEW_IS_VALID " LIMIT 1",
                   SQL_TEXT(name->label), SQL_TEXT(token ? hash.text : NULL), SQL_NUMBER(name->port),
                   SQL_NUMBER(PREVIEW_EVERY_PORT));
}

int preview_check(Service *service, const json_t *row, Error *error) {
    Sql *sql;

    int r = registry_open(service, &sql, error);
    if (r < 0)
        return r;
    return sql_run(sql, error, "SELECT seq FROM previews WHERE id = $1 AND " PREVIEW_IS_VALID,
                   SQL_TEXT(json_get_text(row, "id", "")));
}

int preview_set_caller(const json_t *row, Caller *caller, Error *error) {
    const char *key = json_get_text(row, "key", NULL);

    if (!key)
        return caller_from_uid((uid_t)json_get_number(row, "uid", (uid_t)-1), caller, error);
    snprintf(caller->key, sizeof caller->key, "%s", key);
    snprintf(caller->tenant, sizeof caller->tenant, "%s", json_get_text(row, "tenant", ""));
    caller->rights = sql_json(row, "rights");
    if (!caller->rights)
        return refuse(error, "bad_store", "the key's record is damaged");
    return 0;
}
