/* Whether a snapshot's guest can take the place of a sandbox's own. */
#pragma once

#include "json.h"

/* `machine` describes the sandbox, as the member of that name in sbx.snapshot(5) does. `record` is the
 * snapshot's. This does not say whether the host's VMM and CPU can restore the snapshot. */
int rollback_check_fit(const json_t *machine, const json_t *record, bool disks_only, Error *error);
