/* The files of a save, in the job's folder under SAVES_DIR. */
#pragma once

#include "save.h"

/* Fails with the reason `no_space` if the host's disk may not hold them. */
int save_parts_check_room(const SaveOrder *order, Error *error);
/* Stops the guest and writes them. It blocks, so call it through blocking_work_start(). */
int save_parts_write(const SaveOrder *order, usec_t frozen_at, Error *error);
/* Whether save_parts_finish() must run before the files can be stored. */
bool save_parts_are_unfinished(void);
/* Does the work that needs no stopped guest, and then offers the files. It blocks too, and must be the last
 * thing that its child does. */
int save_parts_finish(const SaveOrder *order, Error *error);
/* Lets sbx-launch take the files. Nothing may write to them afterwards. */
int save_parts_offer(Error *error);
void save_parts_remove(void);
