/* Whether the host has room for one more job. This runs as sbx-reader, while root holds the admission lock.
 */
#pragma once

#include "spec.h"

typedef struct CapacityInput {
    const Spec *spec;
    uint64_t slice_memory;
    const json_t *plan; /* the planner's answer, whose limits have been applied */
    bool has_swept;     /* Root has removed what it can of the disks of jobs that have ended. */
} CapacityInput;

/* A ReaderFunction that takes a CapacityInput. Its answer has "vmm_uid", the first of two free uids. For a
 * template it also has "waiting_owner", the owner of a job that waits for that template. If the job fits only
 * without the pool, the answer has "member_in_the_way" instead. "index" is the new text of SBX_SLOT_INDEX,
 * and limits_check_in_force() may add a member. Unless root has swept, it fails with -EAGAIN if a job that
 * has ended still has disks. */
int capacity_decide(void *userdata, json_t *answer, Error *error);
