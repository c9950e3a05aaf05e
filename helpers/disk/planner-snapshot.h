/* Planning a start from a snapshot, a fork or a paused sandbox. */
#pragma once

#include "spec.h"

/* Reads the snapshot's record, and gives the job the machine that the snapshot was saved with. */
int plan_snapshot(Spec *spec, bool is_fork, json_t **ret_record, Error *error);
/* Follows plan_snapshot() of the sandbox's pause. Only the guest then comes from the snapshot that the
 * request names. The network's list and the grants stay those of the pause, so a rollback brings no right
 * back. */
int plan_rollback(Spec *spec, const json_t *request, const json_t *pause, json_t **ret_record, Error *error);
/* `machine` describes the shape that the guest would have on this host. */
int plan_check_resumable(const Spec *spec, const json_t *record, const json_t *machine, Error *error);
