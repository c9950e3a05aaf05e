/* The requests that store, list and remove snapshots. The files come from the caller's own supervisor. Root
 * moves them, and reads nothing in them. */
#pragma once

#include "caller-request.h"
#include "snapshot-store.h"

int request_keep(Request *request, Error *error);
int request_snapshots(Request *request, Error *error);
int request_storage(Request *request, Error *error);
int request_remove(Request *request, Error *error);

/* Gives an error that is about a full disk its reason, and returns the code. */
int name_full_disk(int code, Error *error);
/* Has sbx-launch-config apply the owner's limits. The draft's userdata is the Request. */
DraftCheck check_draft;
/* An image is imported and removed as a snapshot is. It has verbs of its own, which older releases refuse. */
SnapshotKind kind_of_verb(const Request *request);
