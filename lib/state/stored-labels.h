/* The labels that a supervisor leaves in its run's record and in a pause.
 *
 * Both have the members "labels" and "labels_partial". The second is true for a sandbox that was saved before
 * supervisors kept labels. The API's registry then has the rest of them. */
#pragma once

#include "json.h"

#define RUN_LABELS "labels.json" /* in RUN_DATA */

/* Each adds the two members to `description`, if its source has valid labels. */
void stored_labels_copy(const json_t *source, json_t *description);
void stored_labels_add_from_run(int run, json_t *description);
void stored_labels_add_from_snapshot(int snapshot, json_t *description);
