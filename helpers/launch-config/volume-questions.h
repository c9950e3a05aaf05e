/* sbx-launch's questions about volumes. */
#pragma once

#include "json.h"

/* Checks a request for a new volume, and answers with the members of its `record`. It sets the request's
 * `size` to what the volume will count against the quota. */
int answer_new_volume(json_t *request, json_t *answer, Error *error);
/* Refuses to remove a volume that is in use. It is asked under slot_lock(). */
int answer_remove_volume(const json_t *request, Error *error);
/* An import brings no volumes, so its record must not claim any of this host's. */
int check_imported_machine_has_no_volumes(const json_t *machine, Error *error);
