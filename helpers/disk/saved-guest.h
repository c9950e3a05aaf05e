/* The template or snapshot that a guest is restored from. This file finds a snapshot and counts its uses, and
 * template.c finds a template. */
#pragma once

#include "snapshot.h"
#include "spec.h"

typedef struct SavedGuest {
    int dir; /* -1 for a guest that boots */
    JobPath path;
    json_t *record; /* NULL unless it is a snapshot */
} SavedGuest;

#define SAVED_GUEST_NONE ((SavedGuest){.dir = -1})
void saved_guest_done(SavedGuest *saved);

/* A paused sandbox keeps its name, and starting the unit of that name resumes it. If there is one, this sets
 * the spec's owner and start kind. It refuses a caller who wanted a new sandbox, or who is not the owner.
 * `request` is NULL after a plain `systemctl start`. */
int saved_guest_find_paused(Spec *spec, const json_t *request, Error *error);
/* Opens the job's pause, or the fork or snapshot that From= names, among those of the job's owner. */
int saved_guest_open_snapshot(const Spec *spec, StartKind start_kind, SavedGuest *ret, Error *error);

/* Makes the path `link` a hard link to one of its files, so that it can be removed while the job runs. */
int saved_guest_link(const SavedGuest *saved, const char *file, const char *link);

/* A rollback takes a use of both the pause and the snapshot, so its link to the second needs another name. */
#define TARGET_USES "target-uses"

/* How many sandboxes may start from it on this host. */
uint64_t saved_guest_uses_max(const Spec *spec, const SavedGuest *saved);
/* Counts this start against that limit, and gives the clone its number. `link` is SNAPSHOT_USES or
 * TARGET_USES. */
int saved_guest_take_use(Spec *spec, const SavedGuest *saved, const char *link, Error *error);
/* For the teardown. Gives back a use if the workload never ran, and removes a paused sandbox that has been
 * resumed. Returns whether this run has ended as paused. */
bool saved_guest_release(const char *name, const char *invocation);
