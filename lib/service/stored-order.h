/* A task's order as the store has it. Hosts of several releases may share one store.
 *
 * A worker of release 0.1.0 ignores the member "deny", and would run the task with more network than was
 * asked for. It also ignores "results_from" and "results_deletions", and would give other results. So an
 * order with one of these is stored with a "network" that such a worker refuses.
 *
 * So is an order with a snapshot or volumes, although such a worker never leases that; see task-queue.h. */
#pragma once

#include "json.h"

int order_prepare_for_store(json_t *order);
/* Reverses order_prepare_for_store(). */
int order_recover_from_store(json_t *order);
