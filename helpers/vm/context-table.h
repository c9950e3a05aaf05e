/* The sandbox's contexts, as the supervisor knows them from the evals that it has relayed. */
#pragma once

#include "channel-table.h"

#define CONTEXTS_MAX 32

/* Whether the context that an eval's request names is running another call. */
bool context_is_busy(const json_t *request);
/* Refuses a bad name, language or user, a new context beyond CONTEXTS_MAX, and what an old agent cannot do.
 */
int contexts_check_call(const json_t *request, Error *error);
/* The user of the context that an eval's request names, or NULL if that is the sandbox's. */
const char *context_user(const json_t *request);
/* Adds the fields of START that describe the context. contexts_check_call() must have allowed the call. */
void contexts_add_start_fields(const json_t *request, Fields *start);
/* The call has started. This adds its context to the table, and returns that context's name. */
const char *contexts_on_call(const json_t *request);
void contexts_on_exit(const Channel *channel, const Frame *exit);

/* The control requests `contexts`, `restart_context` and `remove_context`. */
int contexts_handle_list(Client *client, const json_t *request, Error *error);
int contexts_handle_restart(Client *client, const json_t *request, Error *error);
int contexts_handle_remove(Client *client, const json_t *request, Error *error);

/* For the saved supervisor state. Restoring replaces the table, and `saved` may be NULL. */
json_t *contexts_save(void);
void contexts_restore(const json_t *saved);
void contexts_done(void);
