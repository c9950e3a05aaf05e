/* The checkpoints of `sbxctl mcp`. Each is a snapshot of the user's, named SANDBOX.mcp.NAME.RANDOM. The
 * random part lets a checkpoint be saved before the one that it replaces is removed. */
#pragma once

#include "client.h"

/* Appends the user's own snapshots of that kind, even if the user is root. */
int list_own_snapshots(SnapshotKind kind, json_t *list, Error *error);

/* As list_checkpoints in tool-sandbox.h. Each id is the name of a snapshot. */
int local_checkpoints_list(const char *sandbox, json_t *list, Error *error);
int local_checkpoint_save(Connection *connection, const char *name, bool copy_secrets, Error *error);
int local_checkpoints_remove_all(const char *sandbox, Error *error);
