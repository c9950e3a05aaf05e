/* The queue in the task store, and the leases on running tasks.
 *
 * A task's needs are a JSON object with image, vcpus (in thousandths), memory, disk, network, grants,
 * seal and architecture, for a built image the worker that has it, and the assets of task-assets.h. The
 * queued tasks of one tenant that have the same needs form a lane. A worker considers only the first task of
 * each lane, so choosing a task takes the same time however long the queue is. */
#pragma once

#include "task-workers.h"

/* A lane's name is its tenant, a space, and its needs. */
char *lane_name(const char *tenant, const json_t *needs);
json_t *lane_needs(const char *lane);

/* A worker of release 0.1.0 knows no built images, assets or other architectures. It must not lease a task
 * that needs them, nor fail it as one that no host can run. So such needs name this as their image, which
 * only later workers offer. No real image can have the name. */
#define IMAGE_OF_LATER_WORKERS "(a later version of sbx)"
#define RELEASED_ARCHITECTURE "amd64"
int needs_hide_from_released_workers(json_t *needs);
/* The real image, or NULL for a task that starts from a snapshot. */
const char *needs_image(const json_t *needs);

/* Returns how many lanes the tenant has besides this one. */
int lanes_count_others(Sql *sql, const char *tenant, const char *lane, Error *error);
/* Gives each `lane` that the tenant's queued and running tasks have. */
int lanes_list_unfinished(Sql *sql, const char *tenant, json_t **ret_rows, Error *error);
/* The same for the tasks that are leased to a worker. */
int lanes_list_leased(Sql *sql, const WorkerId *worker, json_t **ret_rows, Error *error);

/* Gives the first task of each lane, with `lane`, `tenant`, `needs` and `created`, and returns how many there
 * are. They are in the order in which they should be served. The tenant with the fewest running tasks comes
 * first, and then the one that was served longest ago. Within a tenant, the highest priority comes first, and
 * then the oldest task. */
int lanes_list(Sql *sql, json_t **ret, Error *error);

/* Gives `id` and `attempt` of the lane's first tasks, as many as the lane has running, and returns how many.
 */
int lane_list_next(Sql *sql, const char *lane, json_t **ret_rows, Error *error);

/* Leases the lane's first task to the worker, and returns 1 with its `id` and `attempt`. Returns 0 if the
 * lane has become empty, or if the worker is draining. */
int lane_lease(Sql *sql, const char *lane, const WorkerId *worker, usec_t duration, json_t **ret_row,
               Error *error);

/* Renews all of the worker's leases, and gives `id`, `attempt`, `cancelled` and `lane` of each task. A lease
 * that has expired is renewed too, unless another worker has already given its task back. */
int leases_renew(Sql *sql, const WorkerId *worker, usec_t duration, json_t **ret_rows, Error *error);
/* Gives `id`, `attempt` and `host` of a batch of other workers' tasks whose leases have expired. */
int leases_list_expired(Sql *sql, const WorkerId *self, json_t **ret_rows, Error *error);
