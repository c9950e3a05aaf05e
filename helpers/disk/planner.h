/* The planner decides what a job is to be. It reads sbx.conf, the job file or the caller's settings, and the
 * image's manifest or the snapshot's record, and it applies the host's ceilings and rights. It runs as
 * sbx-reader, and plan.c is root's side of it. */
#pragma once

#include "unit-limits.h"

typedef struct PlannerInput {
    /* Root has filled in the name, the invocation, the owner, `launched`, and the start kind for a resume. */
    Spec *spec;
    const json_t *request; /* from sbx-launch; NULL for a unit that systemctl started */
    bool kvm_opens;        /* Only root can try that. */
    const UnitFacts *unit;
} PlannerInput;

/* A ReaderFunction that takes a PlannerInput. Its answer has these members:
 *
 *   spec, memory, disk     the job, and the room that it needs
 *   limits, memory_max     the unit's limits; see limits-choice.h
 *   machine, grants        the content of JOB_MACHINE and of JOB_GRANTS
 *   user                   the uid and gid that own the files of Workspace=
 *   snapshot_created_usec  identifies the snapshot that was planned with, if there is one
 *   target_created_usec    the same for the snapshot that a rollback goes back to
 *   image                  the name of the image that the spec has opened, if it has
 *   warning                a message for the journal, if there is one
 *   template               the key and the request of the template to start from, if there is to be one */
int planner_run(void *userdata, json_t *answer, Error *error);
