/* Claims a sandbox that has started: gives it its workload settings, its environment and its workspace. */
#pragma once

#include "client.h"

typedef struct Claim {
    const Settings *settings;
    char *const *environment;
    const json_t *labels;  /* They are added to those that a fork inherits. It may be NULL. */
    const char *workspace; /* A folder to copy to /workspace, or NULL. */
    bool for_one_command;  /* The sandbox ends when this client releases it or hangs up. */
    bool wants_results;    /* This client will fetch the files that the job made or changed. */
    bool has_secrets;      /* The environment holds a secret, so cloning the sandbox needs consent. */
} Claim;

/* Returns once the workload may run. ret_state may be NULL. */
int client_claim(Connection *connection, const Claim *claim, json_t **ret_state, Error *error);
/* Lets a sandbox that was started for one command end. `results` is the report of client_fetch_results() for
 * the run's record, or NULL. This takes ownership of it. */
void client_release(Connection *connection, json_t *results);

/* Returns the descriptor of a file with no name, in a folder that can hold data as large as a disk. */
int client_temporary_file(Error *error);
