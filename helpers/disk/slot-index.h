/* An index of the running jobs' slots, so that admission reads one file and not one for each job.
 *
 * The index is only a cache, and the slots stay the truth. An entry counts only while SBX_JOBS_DIR lists the
 * very folder that it was made from, and a folder with no entry has its slot read. So an index that is stale,
 * damaged or missing costs time, and never changes a count. The same goes for a job that an earlier release
 * has admitted. A slot that may still be rewritten has no entry. */
#pragma once

#include "slot.h"

/* Gives the slots of all jobs in the folder `jobs`, in no order, and returns their count. `index` is the text
 * of the last index, or "". The caller stores *ret_index for the next time.
 *
 * A slot that comes from the index has only its name, owner, uid, memory and disk. */
int slot_index_list(const char *jobs, const char *index, Slot **ret_slots, char **ret_index);
