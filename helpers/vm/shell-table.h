/* The sandbox's kept shells, as the supervisor knows them from the calls that it has relayed. */
#pragma once

#include "channel-table.h"

#define SHELLS_MAX 32

/* Returns the name of the shell that the channel is a call to, or NULL. */
const char *channel_shell(const Channel *channel);
/* Returns the channel of the call that the shell runs, or NULL. */
Channel *shell_running_call(const char *name);
/* Refuses a bad name, and a new shell beyond SHELLS_MAX. */
int shells_check_room(const char *name, Error *error);
/* A call has started. shells_check_room() must have allowed it. */
void shells_on_call(const char *name, const char *user);
/* Says in the call's record and in its outcome what became of the shell's state. */
void shells_on_exit(const Channel *channel, const Frame *exit, Outcome *outcome);

/* The control requests `shells` and `close_shell`. */
int shells_handle_list(Client *client, const json_t *request, Error *error);
int shells_handle_close(Client *client, const json_t *request, Error *error);

/* For the saved supervisor state. `saved` may be NULL. */
json_t *shells_save(void);
void shells_restore(const json_t *saved);
/* For a guest that has lost its memory. These shells are not listed, but their next calls report the loss. */
void shells_restore_as_gone(const json_t *saved);
void shells_done(void);
