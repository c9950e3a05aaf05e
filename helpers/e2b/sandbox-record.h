/* What this front remembers of a sandbox, beyond what the host and the registry's own row know. */
#pragma once

#include "service-request.h"

#define SANDBOX_ID_SIZE 48

/* All zeroes is no record. The texts point into `stored`. */
typedef struct SandboxRecord {
    char id[SANDBOX_ID_SIZE];     /* sbx's id, which the operations of lib/service take. */
    char e2b_id[SANDBOX_ID_SIZE]; /* The id that E2B's clients know: the same, with another prefix. */
    const char *template_id;
    const char *user;   /* The user of a request that names none. */
    const char *folder; /* The folder of a command that names none, or NULL for its user's home. */
    /* E2B_SANDBOX and its like. Pass these to each command, before its own. The sandbox itself already has
     * the envVars of its creation. */
    json_t *variables;
    /* The members template_id, alias, user, folder, auto_resume, auto_pause, timeout_seconds,
     * retention_seconds, public_ports, network, metadata, machine, end_usec and end_slack_usec. Any may be
     * missing. */
    json_t *stored;
} SandboxRecord;

/* Converts an id that a client sent to sbx's form. It gives no_sandbox if the text cannot be an id. */
int sandbox_id_from_e2b(const char *text, char ret[static SANDBOX_ID_SIZE], Error *error);
void sandbox_id_to_e2b(const char *id, char ret[static SANDBOX_ID_SIZE]);

/* Makes one of the caller's sandboxes the request's target, and reads its record. A sandbox that was made
 * through another front gets a record of defaults. */
int sandbox_record_load(Request *request, const char *id, SandboxRecord *record, Error *error);
void sandbox_record_done(SandboxRecord *record);
#define auto_record ON_EXIT(sandbox_record_done)

/* The variables that E2B gives every command. Returns NULL if memory ran out. */
json_t *sandbox_variables(const char *e2b_id, const char *template_id);

/* These three take the id of a sandbox or of a snapshot. The first gives an empty object if there is no
 * record. The last changes some members, as a JSON merge patch does, and takes ownership of `change`. */
int record_read(Service *service, const char *resource, json_t **ret, Error *error);
int record_write(Service *service, const char *resource, const json_t *record, Error *error);
int record_change(Service *service, const char *resource, json_t *change, Error *error);
