/* Saving the running guest, for a template, a snapshot, a fork or a pause. */
#pragma once

#include "control-server.h"
#include "snapshot.h"

typedef enum SavePhase {
    SAVE_NONE,
    SAVE_FREEZING,     /* The agent freezes the workload. */
    SAVE_QUIESCING,    /* The link falls quiet. */
    SAVE_WRITING,      /* A child stops the VMM and writes the parts. */
    SAVE_HOLDING,      /* For a pause, the guest stays stopped until sbx-launch has stored the parts. */
    SAVE_RESUMING,     /* A child has the VMM go on. */
    SAVE_RECONNECTING, /* The link comes back. From here on, a child may be finishing the parts. */
    SAVE_FINISHED,     /* The guest runs. The parts are kept for as long as the client stays connected. */
} SavePhase;

typedef struct SaveOrder {
    SnapshotKind kind;
    bool disks_only;
    bool keeps_changes; /* The client's sbx-launch can store SNAPSHOT_CHANGES. */
    bool for_rollback;  /* It is a pause that a rollback is to follow at once. */
    uint64_t clones;    /* How many a fork is for. It is 0 for any other save. */
} SaveOrder;

SavePhase save_phase(void);
/* The order of the save that is under way, or of the last one. */
const SaveOrder *save_order(void);
/* Whether the workload is frozen for a save, or is about to be. */
bool save_is_in_progress(void);
usec_t save_began(void);
bool save_belongs_to(const Client *client);
/* Whether sbx-launch has stored this sandbox as a paused one, so that a stop of the unit is that pause. */
bool save_pause_is_stored(void);
Outcome save_outcome_of_pause(void);

bool save_can_begin(void);
/* `client` is NULL for a template. */
int save_begin(Client *client, SaveOrder order, Error *error);
/* Handles the answer to FREEZE. */
void save_on_frozen(const Frame *done);
void save_forget_client(const Client *client);
/* Makes one of the empty files that snapshot.h lists as MARK_*. */
int save_make_mark(const char *mark);

/* Moves on to the next phase if the last event allows it. The main loop calls this after each event. */
void save_settle(usec_t current);
/* Releases this file's state, when the supervisor ends. */
void save_done(void);
