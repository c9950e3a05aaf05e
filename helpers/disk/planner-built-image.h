/* The planner's part in starting a sandbox from one of its owner's own images. */
#pragma once

#include "built-image.h"
#include "spec.h"

/* Root parses the spec, and a builder wrote the configuration. So `config` never becomes part of the spec. */
typedef struct PlannedImage {
    ImageName id;
    Image config;
    bool is_lent; /* It is a local user's, for that user's task. */
} PlannedImage;

/* Returns 1 if Image= names a built image of the job's owner, and 0 if the host's images are to be tried. */
int plan_built_image(Spec *spec, PlannedImage *ret, json_t *answer, Error *error);

/* The uid and gid of User=, or else of the image's user. */
int plan_built_image_user(const Spec *spec, const PlannedImage *image, uid_t *ret_uid, gid_t *ret_gid,
                          Error *error);

/* If the image has a started guest that fits `machine`, the job becomes a clone of it, and *ret_record is
 * set. Otherwise the job boots. */
int plan_started_guest(Spec *spec, const PlannedImage *image, const json_t *machine, json_t **ret_record,
                       json_t *answer, Error *error);
