/* What this front remembers of builds: their status, their logs, and what a later build inherits.
 *
 * It is a database of its own, so that a long log never delays the registry. Without it every template still
 * starts, because the registry has the images and their names. */
#pragma once

#include "service-request.h"
#include "template-name.h"
#include "text-hash.h"

#define BUILD_ID_SIZE 37
#define UPLOAD_SECRET_SIZE 32

typedef struct BuildId {
    char text[BUILD_ID_SIZE]; /* a UUID */
} BuildId;

/* Writes the hash in the form of a UUID. */
BuildId build_id_from_hash(TextHash hash);

typedef struct TemplateStore {
    Request *request; /* Every function sees only the builds of its tenant. */
    Sql sql;
} TemplateStore;

int template_store_open(Request *request, TemplateStore *ret, Error *error);
void template_store_done(TemplateStore *store);
#define auto_template_store ON_EXIT(template_store_done)

/* The secret with which URLs for uploads are signed. It is made at its first use. */
int template_store_secret(TemplateStore *store, uint8_t ret[static UPLOAD_SECRET_SIZE], Error *error);

/* A build is a row with these columns: seq, id, template, created, status, and
 *
 *   wish            JSON: its "tags", and its "machine" as members of a BuildRequest
 *   message, step   why it failed, and where
 *   image, state    what it made, and the state of its TemplatePlan as JSON
 *
 * Its status goes from waiting to building, and then to ready or error. */

/* Adds a waiting build, and forgets the tenant's oldest ones. */
int builds_add(TemplateStore *store, const char *template, const json_t *wish, BuildId *ret, Error *error);

/* These three return 1 with a row, or 0. The first notices if the build's process has died. */
int builds_find(TemplateStore *store, const char *template, const char *id, json_t **ret, Error *error);
int builds_find_by_image(TemplateStore *store, const char *image, json_t **ret, Error *error);
int builds_find_last_ready(TemplateStore *store, const char *template, json_t **ret, Error *error);

/* Marks a waiting build as building. It counts as alive for as long as the returned descriptor is open. */
int builds_begin(TemplateStore *store, const json_t *build, Error *error);
int builds_succeed(TemplateStore *store, const json_t *build, const char *image, const json_t *state,
                   Error *error);
int builds_fail(TemplateStore *store, const json_t *build, const char *step, const char *message,
                Error *error);

/* Returns how many builds of the template are under way. */
int builds_count_running(TemplateStore *store, const char *template, Error *error);
/* Forgets the builds of the template that are not under way, and returns how many those were. */
int builds_forget(TemplateStore *store, const char *template, Error *error);

typedef struct LogEntry {
    const char *level, *step, *message;
} LogEntry;

typedef struct LogQuery {
    uint64_t offset, limit;
    const char *levels; /* The levels to give, such as "warn error". The offset counts only those. */
    const char *step;   /* With this, it gives the last entries of that step, and ignores the offset. */
} LogQuery;

int builds_log(TemplateStore *store, const json_t *build, const LogEntry *entry, Error *error);
/* Gives rows with the columns time, level, step and message, oldest first. */
int builds_read_log(TemplateStore *store, const json_t *build, const LogQuery *query, json_t **ret,
                    Error *error);
