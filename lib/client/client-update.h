/* Changes the limits, the labels and the network of a sandbox that runs. */
#pragma once

#include "client.h"

/* A member that is NULL or false changes nothing. */
typedef struct Update {
    const usec_t *ttl; /* from now; it may be 0 or FOREVER */
    const usec_t *idle;

    const json_t *labels;         /* the labels to set */
    const json_t *removed_labels; /* an array of keys */
    bool replaces_labels;         /* The labels that are not in `labels` are removed. */

    const json_t *network; /* a change, as in network-change.h */
} Update;

/* Wakes the sandbox if it sleeps, so the connection needs only its name. On success, what was taken from the
 * network is closed, and stays so in every later pause, snapshot and fork. A refusal changes nothing. The
 * reason no_network means that the network now reaches nothing, and that the rest is unchanged.
 *
 * Gives the sandbox's state. ret_state may be NULL. */
int client_update(Connection *connection, const Update *update, json_t **ret_state, Error *error);

/* Gives the Network=, Allow= and Deny= of a sandbox that runs, from root's file and not from its supervisor.
 */
int client_read_network(const Connection *connection, json_t **ret, Error *error);
