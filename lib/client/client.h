/* The connection to a sandbox, on which every operation in lib/client is built. All of the calls block.
 *
 * A call that needs a live sandbox returns -ESHUTDOWN if the sandbox is gone, and -EREMOTE if the supervisor
 * or sbx-launch refuses it. client_explain() turns any error into the outcome to show to a user. */
#pragma once

#include "message.h"
#include "settings.h"
#include "snapshot.h"
#include "tree.h"

/* How long an ordinary request may go without any sign of life from the other side. */
#define CALL_TIMEOUT (30 * SECOND)

typedef struct Connection {
    char name[NAME_LENGTH_MAX + 1];
    /* The id of the run, once it is known. It keeps a later run of the same name from passing for this one.
     */
    char invocation[INVOCATION_SIZE];
    Link link;                /* To the supervisor. */
    int run;                  /* The folder of the run's record, once it has been opened. */
    uint32_t input_in_flight; /* Bytes of input that the supervisor has not credited yet. */
    bool paused;              /* Whether the sandbox was paused when sbx-launch last answered. */
    bool started_it;          /* This connection started the run, as opposed to finding it by name. */
    usec_t awake_since;       /* When the run was woken or resumed, or 0. See client_connect_awake(). */
    int guest_errno;          /* Why the last copy failed in the guest, or 0. See client-files.h. */

    /* How client_launch() uses the pool, whose members have their names already. With `member_prefix`, a
     * start that asks for a name accepts instead a member whose name starts with that. */
    const char *member_prefix;
    const json_t *next_attempts; /* The names of the tasks' attempts that are to follow this one. */
    bool avoids_pool;            /* The start will not be repeated, so it does not count as demand. */
} Connection;

#define CONNECTION_NONE ((Connection){.link.fd = -1, .run = -1})
void connection_done(Connection *connection);
#define auto_connection ON_EXIT(connection_done)

/* Once this descriptor is readable, waits end with -EINTR, and a foreground execution that is being followed
 * is cancelled. -1 sets none. Returns the descriptor that was set before. */
int client_set_interrupt(int fd);
int client_interrupt_fd(void);

/* These fill in the error, and return -EINTR and -ESHUTDOWN. */
int client_interrupted(Error *error);
int client_gone(Error *error);

/* Checks a sandbox's name, and stores it in the connection. */
int client_name(Connection *connection, const char *name, Error *error);
/* Connects to the supervisor of the named sandbox. */
int client_connect(Connection *connection, Error *error);
/* Sends one request to the supervisor, and waits for the reply. Takes ownership of `arguments`, which may be
 * NULL. ret_reply may be NULL too. For a request that needs a feature of the agent, see client-feature.h. */
int client_call(Connection *connection, const char *verb, json_t *arguments, usec_t timeout,
                json_t **ret_reply, Error *error);

/* Adds the supervisor's status to the object `sandbox`. If the supervisor does not answer, this still adds
 * the member "state", and returns the error. */
int client_add_state(Connection *connection, json_t *sandbox);

/* Moves the end of the sandbox's TTL later, and gives its state. ret_state may be NULL. */
int client_extend(Connection *connection, usec_t extension, json_t **ret_state, Error *error);
