#include "tokens.h"

#include <sodium.h>

#include "e2b-names.h"
#include "registry.h"
#include "service-previews.h"

#define TOKEN_RANDOM_LENGTH 40

static int find_pair(Request *request, Sql *sql, const char *sandbox, json_t **ret, Error *error) {
    return sql_row(sql, ret, error, "SELECT access, traffic FROM e2b_tokens WHERE resource = $1 AND key = $2",
                   SQL_TEXT(sandbox), SQL_TEXT(request->caller.key));
}

/* The traffic token is that of a preview of every port. A public preview also ends with the key that made it,
 * so each key that has the right makes it anew. */
static int make_previews(Request *request, const SandboxRecord *sandbox, json_t **ret_private, Error *error) {
    auto_json json_t *public_preview = NULL;

    if (json_get_flag(sandbox->stored, "public_ports") &&
        json_get_flag(request->caller.rights, "public_ports")) {
        int r =
            previews_add_for_every_port(request, sandbox->id, /* is_public= */ true, &public_preview, error);
        if (r < 0)
            return r;
    }
    return previews_add_for_every_port(request, sandbox->id, /* is_public= */ false, ret_private, error);
}

static int add_pair(Request *request, Sql *sql, const SandboxRecord *sandbox, Error *error) {
    char access[sizeof E2B_ACCESS_TOKEN_PREFIX + TOKEN_RANDOM_LENGTH];
    auto_json json_t *preview = NULL;

    int r = text_random(stpcpy(access, E2B_ACCESS_TOKEN_PREFIX), TOKEN_RANDOM_LENGTH + 1);
    if (r < 0)
        return error_system(error, r, "cannot generate a token");
    r = make_previews(request, sandbox, &preview, error);
    if (r < 0)
        return r;
    /* If another request was faster, its pair stands. */
    return sql_run(
        sql, error,
        "INSERT OR IGNORE INTO e2b_tokens (resource, key, access, traffic) VALUES ($1, $2, $3, $4)",
        SQL_TEXT(sandbox->id), SQL_TEXT(request->caller.key), SQL_TEXT(access),
        SQL_TEXT(json_get_text(preview, "token", NULL)));
}

int tokens_grant(Request *request, const SandboxRecord *sandbox, json_t **ret, Error *error) {
    Sql *sql;

    int r = registry_open(request->service, &sql, error);
    if (r < 0)
        return r;
    r = find_pair(request, sql, sandbox->id, ret, error);
    if (r != 0)
        return MIN(r, 0);
    r = add_pair(request, sql, sandbox, error);
    if (r < 0)
        return r;
    r = find_pair(request, sql, sandbox->id, ret, error);
    if (r == 0)
        return sql_failed(error, "a token that was just stored is missing");
    return MIN(r, 0);
}

int tokens_list(Service *service, const char *sandbox, json_t **ret_rows, Error *error) {
    Sql *sql;

    int r = registry_open(service, &sql, error);
    if (r < 0)
        return r;
    if (sandbox)
        return sql_rows(sql, ret_rows, error, "SELECT * FROM e2b_tokens WHERE resource = $1",
                        SQL_TEXT(sandbox));
    return sql_rows(sql, ret_rows, error,
                    "SELECT e2b_tokens.* FROM resources CROSS JOIN e2b_tokens ON resource = resources.id "
                    "WHERE ended IS NULL");
}

bool token_equals(const char *sent, const char *token) {
    size_t length = strlen(token);

    return sent && length > 0 && strlen(sent) == length && sodium_memcmp(sent, token, length) == 0;
}
