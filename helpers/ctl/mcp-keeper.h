/* The keeper is the process that cleans up after `sbxctl mcp`.
 *
 * Clients end a server with SIGKILL to its process group, often within seconds, and a sleeping sandbox has no
 * process that could notice. So the keeper is detached, and waits until the server and all of its calls have
 * closed a pipe. It then fetches the results and removes the sandbox. An orderly end takes the same way. */
#pragma once

#include <stdatomic.h>

#include "first-run.h"
#include "verb-options.h"

typedef struct Keeper {
    /* The caller sets these. */
    const Options *options;
    const char *sandbox;
    bool is_temporary;
    /* These two are in shared memory. Unless the sandbox was used, there is nothing to clean up. */
    const atomic_bool *was_used;
    const FirstRun *first_run;
    int results;   /* The folder of --results, or -1. */
    int name_lock; /* The keeper holds it until it has finished. It may be -1. */

    int lifeline[2]; /* A pipe that nobody writes to. Its reading end becomes readable when the server ends.
                      */
    int verdict[2];  /* The keeper writes an Error to this pipe. */
} Keeper;

#define KEEPER_NONE ((Keeper){.results = -1, .name_lock = -1, .lifeline = {-1, -1}, .verdict = {-1, -1}})
void keeper_done(Keeper *keeper);

int keeper_start(Keeper *keeper, Error *error);
/* Has the keeper clean up, and waits for that. No call may be running any more. */
int keeper_finish(Keeper *keeper, Error *error);
