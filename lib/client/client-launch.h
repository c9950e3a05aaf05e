/* Starts and stops sandboxes, and reads their records, through sbx-launch. */
#pragma once

#include "client.h"

/* Fails if the caller lacks the permission to use sbx-launch. */
int client_check_access(Error *error);
/* Gives the memory that all sandboxes together may have, before any overcommit. */
int client_ask_room(uint64_t *ret_memory, Error *error);

/* Starts a sandbox and connects to it. The sandbox then waits for client_claim(). If `name` is NULL,
 * sbx-launch chooses one. */
int client_launch(Connection *connection, const char *name, const Settings *settings, bool forked,
                  Error *error);
/* Has the pool stop the members that wait under these attempts' names. It does not wait for that. */
int client_give_up_members(json_t *names, Error *error);
/* Returns once the unit and all of its resources are gone. */
int client_stop(Connection *connection, Error *error);

typedef enum DiscardWait {
    DISCARD_UNTIL_FREED,
    /* The unit, the slot and the files' names are gone, and the record is complete. The host may still be
     * freeing the files' blocks. */
    DISCARD_UNTIL_ENDED,
} DiscardWait;

/* As client_stop(), but it also deletes the saved state of a paused sandbox. */
int client_discard(Connection *connection, DiscardWait wait, Error *error);

/* Opens connection->run, unless it is open already. */
int client_open_run(Connection *connection, Error *error);
/* Reads the sandbox's record. With `ended`, it first waits for the teardown to record how the run ended. */
int client_read_run(Connection *connection, bool ended, json_t **ret, Error *error);
/* Turns the result and the error of a failed call into an outcome. For -ESHUTDOWN it closes the link, and
 * reads from the record why the sandbox is gone. */
Outcome client_explain(Connection *connection, int code, Error *error);
/* A run that still has its slot has not been torn down yet. */
bool client_run_has_slot(const Connection *connection);
