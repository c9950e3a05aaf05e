/* Turns what inotify says about a folder, and the folders below it, into a watcher's events. */
#pragma once

#include <limits.h>

#include "watch-queue.h"

typedef struct WatchedFolder {
    int descriptor;
    char *relative; /* It is "." for the top. */
} WatchedFolder;

typedef struct WatchTree {
    /* The caller sets these, and zeroes the rest. */
    char top[PATH_MAX];
    bool recursive;
    bool with_entries;

    int inotify; /* Call watch_tree_read() when it is readable. */
    WatchQueue queue;

    WatchedFolder *folders; /* In the order of their descriptors, which the kernel counts upwards. */
    size_t folder_count;
} WatchTree;

/* Returns -ENOSPC if there are more folders than can be watched. */
int watch_tree_start(WatchTree *tree);
/* Moves what the kernel has seen so far to the queue. */
void watch_tree_read(WatchTree *tree);
