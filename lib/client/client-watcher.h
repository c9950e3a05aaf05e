/* Watches a folder of a guest for changes. Failures are as client-paths.h describes.
 *
 * A watcher lives in the guest, and its id is all that a client needs to read it, on any connection. An id
 * that the guest does not know gives the reason no_watcher. */
#pragma once

#include "client-paths.h"

typedef struct WatcherOptions {
    bool recursive;
    bool with_entries;
} WatcherOptions;

/* Gives a Watcher. Every change after this call is seen. */
int client_start_watcher(Connection *connection, const FileTarget *folder, const WatcherOptions *options,
                         json_t **ret, Error *error);
int client_stop_watcher(Connection *connection, const char *id, Error *error);

/* As `after`: go on after the last event that any read has been sent. */
#define WATCHER_AFTER_DELIVERED UINT64_MAX

/* Gives a FileEventList with the events that follow the one numbered `after`. Those up to it are dropped, so
 * a read whose answer was lost can be repeated.
 *
 * This makes the connection itself, which needs only its name. Without a wait it is a file call like any
 * other. With one, it neither wakes the sandbox nor keeps it awake, and a sandbox that sleeps has no events.
 */
int client_read_watcher(Connection *connection, const char *id, uint64_t after, usec_t wait, json_t **ret,
                        Error *error);
