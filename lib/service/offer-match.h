/* Comparing what hosts offer with what a task needs. Nothing here touches the store or the host.
 *
 * An offer is a JSON object with slots, architecture, images, sources, seal, and the most vcpus, memory and
 * disk that one sandbox may have. task-queue.h describes needs.
 *
 * An offer's `findings` have a member for each assets_key() in the queue that the host has looked into. It
 * has the time `checked`, and a problem's `reason` and `message`, which are empty if there is none. */
#pragma once

#include "outcome.h"

bool offer_meets(const json_t *offer, const json_t *needs);
/* Fails if it does not. The error's message then continues a sentence about the host. */
int offer_explain(const json_t *offer, const json_t *needs, Error *lack);
/* Returns NULL if the needs have no assets, or the host has not looked into them. */
const json_t *offer_finding(const json_t *offer, const json_t *needs);

/* Takes the rows of worker_rows(). Returns true if none of those workers could run a task with these needs.
 * The tasks that were created before *ret_before can then be failed, with the outcome *ret_why. */
bool nobody_meets(const json_t *workers, const json_t *needs, int64_t *ret_before, Outcome *ret_why);
