/* Copies a build's inputs into the builder, and its result out. Only lib/client itself uses this.
 *
 * guest-rootfs/dockerfile/build is the other side, and knows the same paths. */
#pragma once

#include "build-plan.h"

#define GUEST_INPUTS "/run/sbx-build"
#define GUEST_BUILD_SCRIPT GUEST_INPUTS "/build"

/* Sends the programs, the Dockerfile, buildah's options and the secrets. They all stay in the guest's RAM. */
int build_send_inputs(Connection *builder, const BuildPlan *plan, Error *error);
int build_send_context(Connection *builder, BuildPlan *plan, Error *error);
int build_send_image(Connection *builder, const LocalImage *image, Error *error);

/* Gives the checked description of the image. */
int build_fetch_config(Connection *builder, json_t **ret, Error *error);
/* Returns the descriptor of a temporary file with the packed image. */
int build_fetch_root(Connection *builder, uint64_t size_max, uint64_t *ret_size, Error *error);
