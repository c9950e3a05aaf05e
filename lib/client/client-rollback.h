/* Takes a sandbox back to a snapshot, under the same name.
 *
 * A rollback is a pause, and then a resume that takes the guest from the snapshot and everything else from
 * the pause. The pause stays stored until the snapshot's guest is about to run. So whatever fails, and
 * whenever this process is killed, the sandbox is running, paused or rolled back, and never lost. */
#pragma once

#include "client-snapshot.h"

typedef struct Rollback {
    const char *snapshot; /* It must belong to the sandbox's owner. */
    Saver saver;
    bool was_running; /* client_rollback() sets this. */
} Rollback;

/* The connection needs only its name. On success the sandbox runs and takes commands, and the connection
 * leads to it. After a failure, a sandbox that was running has been resumed, unless the error says otherwise.
 * ret_state may be NULL. */
int client_rollback(Connection *connection, Rollback *rollback, json_t **ret_state, Error *error);

/* An execution's record says "paused" while a rollback can still fail. For such a record, this waits until
 * the rollback is over, and replaces the record if the rollback has ended the execution. */
void client_await_rollback(const Connection *connection, uint32_t id, json_t **record);
