/* Starts the clones that `sbxctl audit-clones` probes: from a template, the pool or a chain of saves. */
#pragma once

#include "json.h"

typedef struct DrawPlan {
    const char *image;
    uint64_t count;
    bool forked;    /* Clone a running sandbox. Otherwise the clones are restored from a template. */
    bool rewritten; /* Give each clone a new identity, as sbx does by default. */
    bool pooled;    /* Take only sandboxes that have waited in the pool. */
    /* If it is above 1, that many sandboxes are saved in turn, and each is a clone of the one before. */
    uint64_t generations;
    unsigned fork_delay_seconds; /* How long the first parent waits before it is saved. */
} DrawPlan;

/* Appends the report of probe_clone() to `reports` for each clone. */
int draw_clones(const DrawPlan *plan, json_t *reports, Error *error);
