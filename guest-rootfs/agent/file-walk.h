/* Walks a folder depth first, with the names of each folder in the order of their bytes. No link is followed.
 * The order lets a listing go on from any entry, with no state kept in between. */
#pragma once

#include "tree-format.h"

typedef struct WalkEntry {
    int dir;
    const char *name;
    const char *path;
    const char *relative; /* The part of `path` below the top. */
    unsigned depth;       /* It is 1 for an entry of the top folder. */
    struct stat st;
} WalkEntry;

typedef enum WalkStep {
    WALK_ON,
    WALK_PASS_OVER, /* Do not enter this folder. */
    WALK_STOP,
} WalkStep;

typedef struct Walk {
    /* The caller sets these, and zeroes the rest. */
    WalkStep (*visit)(const WalkEntry *entry, void *userdata);
    void *userdata;
    unsigned depth_max; /* At most TREE_DEPTH_MAX. */
    const char *after;  /* If this is set, the walk begins after the entry with this relative path. */

    uint64_t unreadable; /* How many entries could not be looked at or entered. */

    bool stopped;
    size_t relative_at;
    char path[PATH_MAX + TREE_PATH_MAX];
} Walk;

/* Fails only if the top folder cannot be read. A link to that folder is followed. */
int file_walk(Walk *walk, const char *top);
