/* The planner's part for volumes: which attachments a job has, and whether it may have them. */
#pragma once

#include "spec.h"

/* Sets spec->volumes from Volume=, or from the saved guest. `snapshot` is that guest's record, or NULL. If a
 * sandbox that is ending still has one of the volumes, this waits for it. */
int plan_volumes(Spec *spec, const json_t *snapshot, Error *error);
/* Gives a template empty drives in place of volumes. `drives` is as MACHINE_VOLUME_DRIVES. */
int plan_placeholder_volumes(Spec *spec, const char *drives, Error *error);
/* How much more of the host's disk the job's volumes may take. */
uint64_t planned_volumes_growth(const Spec *spec);

typedef struct VolumeAdmission {
    const Spec *spec;
    const char *saved_guest; /* the path of the snapshot that the job starts from */
} VolumeAdmission;

/* A ReaderFunction that takes a VolumeAdmission. It runs under slot_lock(), and has the last word. */
int volumes_admit(void *userdata, json_t *answer, Error *error);
