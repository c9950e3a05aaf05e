/* Makes, lists and removes the caller's volumes, and reaches their files. sbx.volume(7) has the rules.
 *
 * A sandbox gets volumes through the setting KEY_VOLUME. The reasons for failure that are new here, and in a
 * start, are no_volume, volume_in_use and bad_volume. A description of a volume is an object with the members
 * name, owner, created_usec, size_bytes and users. Each of its users has a kind (sandbox, paused, snapshot or
 * fork), a name, and read_only. */
#pragma once

#include "client-files.h"
#include "volume.h"

typedef struct VolumeRequest {
    const char *name;
    /* The remaining members are optional. */
    uint64_t size;      /* The default is VOLUME_SIZE_DEFAULT, or more if `folder` needs it. */
    const char *folder; /* The volume starts with a copy of this folder's contents. */

    /* It is called, if it is set, once the disk is made. It may add members to the request with which
     * sbx-launch keeps the volume, or refuse. */
    int (*before_keep)(void *userdata, json_t *keep, Error *error);
    void *userdata;
} VolumeRequest;

int client_create_volume(const VolumeRequest *request, Error *error);
/* Appends the descriptions of the caller's volumes, in the order of their names. Root gets those of all
 * users. One that is damaged has the member "problem". */
int client_list_volumes(json_t *list, Error *error);
int client_describe_volume(const char *name, json_t **ret, Error *error);
/* Only root may name another owner than itself. A volume that is in use is not removed. */
int client_remove_volume(uid_t owner, const char *name, Error *error);

/* The host never reads a volume's files. They are reached through a sandbox that runs nothing, has the volume
 * as its working directory, and ends when its connection closes. */
#define VOLUME_ACCESS_FOLDER "/volume"

/* Starts such a sandbox. Every operation on files then works on the connection. After a failure, pass the
 * result to client_explain() as for any other start. */
int client_open_volume(Connection *connection, const char *name, bool read_only, Error *error);
/* Sets what client_open_volume() starts and claims its sandbox with, for a caller that does that itself. */
int client_volume_settings(const char *name, bool read_only, Settings *settings, Error *error);
/* Gives the path in that sandbox for a path in the volume, which may start with a slash. It refuses "..". */
int client_volume_path(const char *path, char **ret, Error *error);
/* Ends that sandbox. On success all that was written is on the host's disk, and the volume is free. */
int client_close_volume(Connection *connection, Error *error);

/* Opens the volume, copies a stream that the caller writes into its folder `to`, and closes it. */
int client_send_tree_to_volume(Connection *connection, const char *name, const char *to, TreeProducer produce,
                               void *userdata, json_t **ret_report, Error *error);

/* For a sandbox that is ending, after client_release() or client_stop(). Waits until it has ended, and fails
 * with the reason volume_not_flushed if its guest did not write everything to its writable volumes. */
int client_await_volumes(Connection *connection, Error *error);
