/* sbx-launch's questions about volumes. */
#pragma once

#include "json.h"

/* Checks a request for a new volume, and answers with the members of its `record`. It sets the request's
 * `size` to what the volume will count against the quota. */
int answer_new_volume(json_t *request, json_t *answer, Error *error);
/* Refuses to remove a volume that is in use. It is asked under slot_lock(). */
int answer_remove_volume(const json_t *request, Error *error);
/* Opens the disk of the caller's `volume`, if that was made at `created_usec`. */
int answer_open_volume(const json_t *request, int *ret_disk, Error *error);
/* Checks the volumes of a snapshot that is to be imported, and answers with their `volume_count`. It raises
 * the request's `size` to what must fit in the quota. */
int answer_imported_volumes(json_t *request, json_t *answer, Error *error);
