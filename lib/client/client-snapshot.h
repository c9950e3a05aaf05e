/* Saves and resumes sandboxes, and manages snapshots. */
#pragma once

#include "client.h"

typedef struct SaveRequest {
    SnapshotKind kind;
    const char *name;  /* It is NULL for a pause. */
    bool once;         /* The snapshot may be started only once. */
    bool copy_secrets; /* Allow clones of a sandbox that was given a secret. */
    bool disks_only;   /* Leave the memory out, so that the guest boots when it is started again. */
    bool for_rollback; /* It is the pause with which a rollback begins. */
    uint64_t count;    /* How many clones a fork will make. */
    /* The supervisor has asked for this pause, and the caller is sbx-sleep. */
    bool for_supervisor;

    /* It is called, if it is set, once the supervisor has written the files. It may add members to the
     * request with which sbx-launch keeps them, or refuse. */
    int (*before_keep)(void *userdata, json_t *keep, Error *error);
    void *userdata;
} SaveRequest;

/* Saves the sandbox, and closes the link to its supervisor. The saved state of a fork exists for as long as
 * the descriptor *ret_hold is open. For the other kinds, ret_hold may be NULL. */
int client_save(Connection *connection, const SaveRequest *save, int *ret_hold, Error *error);

/* A front with tenants has a save of its own, which wraps client_save() to apply their quota. An operation
 * that saves as one of its steps takes that as a Saver. All zeroes stand for client_save() itself. */
typedef struct Saver {
    int (*save)(void *userdata, const SaveRequest *save, int *ret_hold, Error *error);
    void *userdata;
} Saver;

int client_save_with(Saver saver, Connection *connection, const SaveRequest *save, int *ret_hold,
                     Error *error);
/* Closes that descriptor, and waits until sbx-launch has deleted the fork's saved state. */
void client_release_fork(int *hold);

typedef enum ResumeResult {
    RESUME_DONE,
    RESUME_DONE_BY_OTHER, /* Another request was resuming it, and this one waited for that. */
    RESUME_NOT_NEEDED,    /* It was running already. */
} ResumeResult;

/* Starts a paused sandbox again, and connects to it. Returns a ResumeResult, and only once the sandbox takes
 * commands. */
int client_resume(Connection *connection, Error *error);

/* Appends the caller's snapshots to `list`. Root gets those of all users. */
int client_list_snapshots(SnapshotKind kind, json_t *list, Error *error);
/* Returns a descriptor of the snapshot's folder. */
int client_open_snapshot(const char *name, SnapshotKind kind, Error *error);
int client_remove_snapshot(const char *name, Error *error);
/* `contents` and `parts` are what bundle_read() gave. The caller keeps ownership of both. */
int client_import_snapshot(const char *name, const json_t *contents, int parts, Error *error);
