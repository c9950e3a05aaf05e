/* The upkeep of the task store, which every worker does for all hosts. */
#include "housekeeping.h"

#include "asset-survey.h"
#include "offer-match.h"
#include "result-quota.h"
#include "task-log.h"
#include "task-queue.h"

/* A host that has been silent for this long is assumed to be gone for good. */
#define SILENT_WORKER_KEPT (7 * DAY)
/* This bounds the time that one heartbeat spends on deleting tasks. */
#define EXPIRY_BATCHES_MAX 20

/* After an outage of PostgreSQL itself, every lease may have expired. The other hosts then get the time of
 * one lease to reconnect and renew. */
static bool may_give_back_expired(const Worker *worker) {
    if (!worker->store.is_postgres)
        return true;
    usec_t connected_for = now(CLOCK_MONOTONIC) - worker->connected_at;
    return connected_for >= worker_setting(worker, KEY_TASK_LEASE);
}

static int give_back_expired(Worker *worker, Error *error) {
    auto_json json_t *rows = NULL;
    const json_t *row;
    size_t i;

    if (!may_give_back_expired(worker))
        return 0;
    int r = leases_list_expired(&worker->store, &worker->id, &rows, error);
    if (r < 0)
        return r;
    json_array_foreach (rows, i, row) {
        Outcome why =
            outcome_new(STATUS_VANISHED, "host_lost",
                        "The task's host, %s, stopped answering. This is not a failure of the code.",
                        json_get_text(row, "host", ""));
        Attempt attempt = attempt_from_row(row);
        /* Its host may have renewed the lease since the rows were read. */
        attempt.if_expired = true;
        int end = task_give_back(&worker->store, attempt, &why, true,
                                 worker_setting(worker, KEY_TASK_RETENTION), error);
        if (end < 0)
            return end;
        if (end != ATTEMPT_STALE)
            log_attempt_end(attempt, end, &why);
    }
    return 0;
}

/* Returns how many of the lane's tasks it failed. */
static int fail_lane_if_unschedulable(Worker *worker, const json_t *workers, const json_t *head,
                                      QueueState *queue, Error *error) {
    int64_t created = (int64_t)json_get_number(head, "created", 0), before;
    Outcome why;

    if (!nobody_meets(workers, json_object_get(head, "needs"), &before, &why))
        return 0;
    /* A task that is newer than an offer has to wait for the next one. A worker that is alone can hurry
     * that. */
    if (created >= before && json_array_size(workers) == 1)
        queue->awaits_fresh_offer = true;
    return task_fail_lane(&worker->store, json_get_text(head, "lane", ""), before, &why,
                          worker_setting(worker, KEY_TASK_RETENTION), error);
}

int housekeeping_fail_unschedulable(Worker *worker, const Offer *offer, const json_t *heads,
                                    QueueState *queue, Error *error) {
    auto_json json_t *workers = NULL;
    const json_t *head;
    int r, failed = 0;
    size_t i;

    json_array_foreach (heads, i, head) {
        if (offer_meets(offer->json, json_object_get(head, "needs")))
            continue;
        if (!workers) {
            r = worker_rows(&worker->store, &workers, error);
            if (r < 0)
                return r;
        }
        r = fail_lane_if_unschedulable(worker, workers, head, queue, error);
        if (r < 0)
            return r;
        failed += r;
    }
    return failed;
}

static int delete_expired_tasks(Sql *store, Error *error) {
    unsigned batches = 0;

    for (; batches < EXPIRY_BATCHES_MAX; batches++) {
        int deleted = task_expire(store, error);
        if (deleted < 0)
            return deleted;
        if (deleted == 0)
            break;
    }
    if (batches > 0 && !store->is_postgres)
        result_quota_note_expiry();
    return 0;
}

int housekeeping_run(Worker *worker, const Offer *offer, QueueState *queue, Error *error) {
    auto_json json_t *heads = NULL;

    int r = give_back_expired(worker, error);
    if (r < 0)
        return r;
    int lanes = lanes_list(&worker->store, &heads, error);
    if (lanes < 0)
        return lanes;
    queue->has_tasks = lanes > 0;
    if (survey_lanes(offer, heads))
        queue->awaits_fresh_offer = true;
    r = housekeeping_fail_unschedulable(worker, offer, heads, queue, error);
    if (r < 0)
        return r;
    r = delete_expired_tasks(&worker->store, error);
    if (r < 0)
        return r;
    return worker_delete_overdue(&worker->store, SILENT_WORKER_KEPT, error);
}
