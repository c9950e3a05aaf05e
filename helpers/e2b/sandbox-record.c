/* The records, which are in the registry. */
#include "sandbox-record.h"

#include "description.h"
#include "e2b-names.h"
#include "registry.h"

#define DEFAULT_USER "user"

int sandbox_id_from_e2b(const char *text, char ret[static SANDBOX_ID_SIZE], Error *error) {
    /* An id that was copied from sbxctl or from sbx's own API works too. */
    const char *label = text_after(text, E2B_ID_PREFIX) ?: text_after(text, SBX_ID_PREFIX) ?: "";
    size_t length = strspn(label, "abcdefghijklmnopqrstuvwxyz0123456789");

    if (length == 0 || label[length] != '\0' || length >= SANDBOX_ID_SIZE - strlen(SBX_ID_PREFIX))
        return refuse(error, "no_sandbox", "that is not the id of a sandbox");
    memcpy(stpcpy(ret, SBX_ID_PREFIX), label, length + 1);
    return 0;
}

void sandbox_id_to_e2b(const char *id, char ret[static SANDBOX_ID_SIZE]) {
    snprintf(ret, SANDBOX_ID_SIZE, E2B_ID_PREFIX "%s", id + strlen(SBX_ID_PREFIX));
}

int record_read(Service *service, const char *resource, json_t **ret, Error *error) {
    auto_json json_t *row = NULL;
    Sql *sql;

    int r = registry_open(service, &sql, error);
    if (r < 0)
        return r;
    r = sql_row(sql, &row, error, "SELECT record FROM e2b_records WHERE resource = $1", SQL_TEXT(resource));
    if (r < 0)
        return r;
    return description_return(row ? sql_json(row, "record") : json_object(), ret, error);
}

static int run_with_json(Service *service, const char *statement, const char *resource, const json_t *value,
                         Error *error) {
    auto_free char *text = value ? json_dumps(value, JSON_FLAGS) : NULL;
    Sql *sql;

    if (!text)
        return error_oom(error);
    int r = registry_open(service, &sql, error);
    if (r < 0)
        return r;
    return sql_run(sql, error, statement, SQL_TEXT(resource), SQL_TEXT(text));
}

int record_write(Service *service, const char *resource, const json_t *record, Error *error) {
    return run_with_json(service, "INSERT OR REPLACE INTO e2b_records (resource, record) VALUES ($1, $2)",
                         resource, record, error);
}

int record_change(Service *service, const char *resource, json_t *change, Error *error) {
    auto_json json_t *owned = change;

    return run_with_json(service,
                         "INSERT INTO e2b_records (resource, record) VALUES ($1, json_patch('{}', $2)) "
                         "ON CONFLICT (resource) DO UPDATE SET record = json_patch(record, $2)",
                         resource, owned, error);
}

int sandbox_record_load(Request *request, const char *id, SandboxRecord *record, Error *error) {
    int r = target_find(request, id, error);
    if (r < 0)
        return r;
    r = record_read(request->service, id, &record->stored, error);
    if (r < 0)
        return r;

    snprintf(record->id, sizeof record->id, "%s", id);
    sandbox_id_to_e2b(id, record->e2b_id);
    record->template_id = json_get_text(record->stored, "template_id", "");
    record->user = json_get_text(record->stored, "user", DEFAULT_USER);
    record->folder = json_get_text(record->stored, "folder", NULL);
    record->variables = sandbox_variables(record->e2b_id, record->template_id);
    return record->variables ? 0 : error_oom(error);
}

json_t *sandbox_variables(const char *e2b_id, const char *template_id) {
    return json_pack("{s:s,s:s,s:s}", "E2B_SANDBOX", "true", "E2B_SANDBOX_ID", e2b_id, "E2B_TEMPLATE_ID",
                     template_id);
}

void sandbox_record_done(SandboxRecord *record) {
    json_decref(record->variables);
    json_decref(record->stored);
    *record = (SandboxRecord){0};
}
