/* Collects a report on one clone's identity, for `sbxctl audit-clones`. */
#pragma once

#include "client.h"

/* Makes the probe in a new sandbox, whose clones inherit it. */
int probe_prepare_first_parent(Connection *parent, unsigned delay_seconds, Error *error);
/* Call this before each save. The parent adds `mark`, a short word of letters and digits, to the marks that
 * it has inherited. It keeps them in its memory and on both of its disks. */
int probe_prepare_save(Connection *parent, const char *mark, Error *error);

/* Gives {"rows": [...]}, and members that only this file reads. Each row has these members:
 *
 *   item      what was looked at
 *   value     a string that should differ between clones, or a boolean for a check that should hold
 *   promised  sbx promises that the value differs, or that the check holds
 *   control   without the rewrite, the value must repeat, or the check must fail in some clone */
int probe_clone(Connection *clone, const json_t *state, bool has_parent, json_t **ret_report, Error *error);

/* Whether the clone has just these marks, in all three places. */
bool probe_has_marks(const json_t *report, const char *marks);
/* Adds a row for a check of where the clone came from. */
void probe_add_origin(json_t *report, const char *item, bool holds);
