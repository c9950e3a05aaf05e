/* What a sandbox takes from a built image when it boots: its defaults, and its start command. A clone of the
 * image's started guest has both in its saved state already. */
#pragma once

#include "channel-table.h"

/* Reads the image's configuration, and makes it the sandbox's defaults. */
int image_start_read_config(int file, Error *error);

/* Call it once the workload may run. Returns whether the sandbox must wait for image_start_settle(). */
bool image_start_begin(bool has_new_workspace);
/* Returns true if it has changed something, so that the loop must settle again. It sets *ret_ready once, when
 * the readiness check has passed. After a failure, it ends the sandbox. */
bool image_start_settle(bool *ret_ready);
void image_start_on_execution_ended(const Channel *channel);
void image_start_done(void);
