/* Snapshots, which E2B's clients use as templates. A snapshot is known by its id, and may have a NAME:TAG. */
#pragma once

#include "call.h"

/* Returns 1 with a template as template_lookup() gives one, or 0 if the caller has no such snapshot. */
int snapshot_lookup(Call *call, const char *name, json_t **ret, Error *error);
/* Returns 1 if it has removed a snapshot, and 0 if the caller has no such snapshot. A name with no tag stands
 * for all of its tags. */
int snapshot_remove_named(Call *call, const char *name, Error *error);

int handle_create_snapshot(Call *call, Error *error);
int handle_list_snapshots(Call *call, Error *error);
