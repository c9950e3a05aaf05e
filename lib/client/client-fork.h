/* Starts clones of a running sandbox. */
#pragma once

#include "client-snapshot.h"

typedef struct ForkRequest {
    uint64_t count;
    bool copy_secrets;

    /* The remaining members are optional. */
    const char *rewrite;    /* The clones' Rewrite= setting. */
    const json_t *labels;   /* They are added to the parent's in each clone. */
    char *const *names;     /* One for each clone. */
    const char *state_name; /* The name of the parent's saved state. */
    Saver saver;
} ForkRequest;

/* Starts all of the clones or none, and appends each one's status, name and invocation to the array `clones`.
 * The parent must be connected, and keeps running. */
int client_fork(Connection *parent, const ForkRequest *request, json_t *clones, Error *error);

/* The steps of client_fork(), for a caller that has work to do in each clone. */

/* What clones are started from. */
typedef struct ForkSource {
    Settings settings;
    const json_t *labels;
    /* The parent's saved state exists for as long as this descriptor is open. If it is -1 there is no parent,
     * and each clone is an ordinary new sandbox with these settings. */
    int saved_state;
} ForkSource;

#define FORK_SOURCE_NONE ((ForkSource){.saved_state = -1})

int fork_source_save(Connection *parent, const ForkRequest *request, ForkSource *source, Error *error);
void fork_source_done(ForkSource *source);
/* The clone gets the connection's name, if that has one. `ret_state` may be NULL. */
int fork_source_start_clone(const ForkSource *source, Connection *clone, json_t **ret_state, Error *error);
