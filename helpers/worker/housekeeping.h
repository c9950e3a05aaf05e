/* The upkeep of the task store. Every worker does it for all hosts, so that a fleet needs no leader. */
#pragma once

#include "offer.h"

/* What the worker last found out about the queue. It decides how soon the next heartbeat comes. */
typedef struct QueueState {
    bool has_tasks;
    bool awaits_fresh_offer; /* The offer has news, or a task can be failed as soon as it has been renewed. */
} QueueState;

/* Gives back the tasks of hosts that have stopped answering, fails the tasks that no host can run, and
 * deletes old tasks and workers. */
int housekeeping_run(Worker *worker, const Offer *offer, QueueState *queue, Error *error);

/* Only fails the tasks that no host can run. `heads` is from lanes_list(). Returns how many tasks it
 * failed. */
int housekeeping_fail_unschedulable(Worker *worker, const Offer *offer, const json_t *heads,
                                    QueueState *queue, Error *error);
