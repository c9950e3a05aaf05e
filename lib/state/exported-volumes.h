/* The volumes of an exported snapshot.
 *
 * An export holds the disk of each volume, the read-only ones too. An import keeps those disks inside the
 * snapshot, and its attachments have the member `imported`. Such an attachment has no owner, so it can never
 * stand for a volume of this host's, whatever its name. */
#pragma once

#include "volume.h"

/* Returns a copy of a machine's description that refers to no volume of this host's. */
json_t *machine_for_export(const json_t *machine);

/* Anybody can write an export, so this accepts only what machine_for_export() gives. */
int imported_volumes_check(const json_t *machine, Error *error);
