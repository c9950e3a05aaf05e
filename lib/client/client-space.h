/* Measures and frees the space that sbx takes on the host's disk. Both calls are for root alone. */
#pragma once

#include "client.h"

/* Gives an object with "kinds" and "holdings", as sbx-disk(8) describes them. */
int client_measure_space(json_t **ret, Error *error);

typedef struct PruneOptions {
    usec_t older_than; /* How long a template must have been unused, and a run must have been over. */
    bool records;      /* Also remove the records of runs. */
    bool dry_run;
} PruneOptions;

/* Gives an array of what was removed, or would be. Each item has "kind", "path" and "bytes". */
int client_prune(const PruneOptions *options, json_t **ret, Error *error);
