/* Choosing the image that a job boots from. */
#pragma once

#include "spec.h"

/* Both open the spec's image, and put its name into the answer's member "image". */
int plan_image(Spec *spec, json_t *answer, Error *error);
/* For a snapshot of the disks alone, which has a root file system and needs only a kernel. */
int plan_kernel(Spec *spec, json_t *answer, Error *error);
/* The same for a built image, which has no kernel of its own. */
int plan_any_kernel(Spec *spec, json_t *answer, Error *error);
