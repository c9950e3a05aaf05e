/* Publishing, finding and removing snapshots. Only root can enter SBX_SNAPSHOTS_DIR.
 *
 * A snapshot is put together in a draft folder, and appears and disappears by a rename. So no crash leaves
 * half of one under its name. */
#pragma once

#include "snapshot.h"

JobPath snapshot_path(uid_t owner, const char *name, SnapshotKind kind);
/* Opens the folder of one owner's snapshots, and makes it if it is missing. */
int snapshot_open_owner(uid_t owner);

/* Returns a descriptor of the paused sandbox of that name, whoever owns it and even if it has been resumed.
 */
int paused_open(const char *name, json_t **ret_info);
/* Whether a paused sandbox of that name can still be resumed. It sets *ret_owner in either case. */
bool paused_exists(const char *name, uid_t *ret_owner);
/* Refuses a new sandbox because a paused one has its name. */
int paused_name_in_use(const char *name, Error *error);

/* Moves the parts that a supervisor has saved into the folder `to`, and makes them root's. */
int parts_take(int saves, int to, PartSet parts);
/* The same, for one file. */
int file_take(int saves, int to, const char *name);
/* The same for whichever copies of volumes it has saved. */
int volume_copies_take(int saves, int to);

typedef struct Draft Draft;
/* Decides whether the owner may keep the draft. It runs under slot_lock(), which is held until the draft has
 * its name. */
typedef int DraftCheck(const Draft *draft, uid_t owner, SnapshotKind kind, Error *error);

/* The folder is locked until draft_done(), even once it is published. See snapshot_is_abandoned(). */
struct Draft {
    int fd;
    JobPath path;
    bool is_published;
    DraftCheck *check;
    const void *userdata;
};

int draft_begin(Draft *draft, Error *error);
/* Makes a part as a sparse file in the draft's folder, and returns a descriptor to write it with. */
int draft_create_part(int draft, const char *name, uint64_t size);
/* Removes the draft unless it was published. */
void draft_done(Draft *draft);
/* Adds the members that all snapshots have to `info`, and gives the draft its name if its check passes. */
int draft_publish(Draft *draft, uid_t owner, const char *name, SnapshotKind kind, json_t *info, Error *error);

int snapshot_remove(uid_t owner, const char *name, SnapshotKind kind);
/* Removes what a crash or a power cut left behind, for every owner. The caller holds slot_lock(). */
void snapshots_sweep(void);
