/* The answer comes from the hosts' offers in the store, so any host of a fleet gives the same. */
#include "task-waiting.h"

#include "description.h"
#include "offer-match.h"
#include "task-assets.h"
#include "task-queue.h"

/* How far a host is from running a task. The nearest host is the one to report. */
typedef enum Distance {
    DISTANCE_TURN,
    DISTANCE_BUSY_VOLUME,
    DISTANCE_AWAY,
    DISTANCE_UNFIT,
} Distance;

void waiting_done(Waiting *waiting) {
    json_decref(TAKE(waiting->workers));
    json_decref(TAKE(waiting->by_lane));
}

static const char *what_is_needed(const json_t *needs) {
    const json_t *assets = json_object_get(needs, "assets");

    if (json_object_get(assets, "volumes"))
        return "volume";
    return json_object_get(assets, "snapshot") ? "snapshot" : "host";
}

static Distance judge_worker(const json_t *worker, const json_t *needs, Error *why) {
    auto_json json_t *offer = sql_json(worker, "offer");
    const char *host = json_get_text(worker, "host", ""), *needed = what_is_needed(needs);
    const char *wanted = str_equal(needed, "host") ? "can run it" : "has what it needs";
    Error lack = {0};

    if (offer_explain(offer, needs, &lack) < 0) {
        refuse(why, needed, "It waits for a host that %s. The host %s %s.", wanted, host, lack.message);
        return DISTANCE_UNFIT;
    }
    if (worker_is_overdue(worker) || json_get_number(worker, "draining", 0)) {
        refuse(why, needed, "It waits for a host that %s. The host %s would do, but %s.", wanted, host,
               worker_is_overdue(worker) ? "does not answer" : "is drained");
        return DISTANCE_AWAY;
    }
    const json_t *finding = offer_finding(offer, needs);
    if (asset_problem_is_temporary(json_get_text(finding, "reason", ""))) {
        refuse(why, "volume_in_use", "It waits for a volume. The host %s %s.", host,
               json_get_text(finding, "message", ""));
        return DISTANCE_BUSY_VOLUME;
    }
    refuse(why, "turn", "It waits for its turn, and for room on a host.");
    return DISTANCE_TURN;
}

static json_t *describe_lane(const json_t *workers, const char *lane) {
    auto_json json_t *needs = lane_needs(lane);
    Distance nearest = DISTANCE_UNFIT;
    const json_t *worker;
    Error why = {0};
    size_t i;

    refuse(&why, "host", "It waits for a host, because none has offered to run tasks yet.");
    json_array_foreach (workers, i, worker) {
        Error own = {0};
        Distance distance = judge_worker(worker, needs, &own);
        if (i > 0 && distance >= nearest)
            continue;
        nearest = distance;
        why = own;
    }
    return json_pack("{s:s,s:o}", "reason", why.reason, "message",
                     json_lossy(why.message, strlen(why.message)));
}

int waiting_describe(Waiting *waiting, Sql *store, const json_t *row, json_t *task, Error *error) {
    const char *lane = json_get_text(row, "lane", "");

    if (!str_equal(json_get_text(row, "state", ""), "queued"))
        return 0;
    if (!waiting->workers) {
        int r = worker_rows(store, &waiting->workers, error);
        if (r < 0)
            return r;
        waiting->by_lane = json_object();
    }
    if (!json_object_get(waiting->by_lane, lane))
        (void)json_object_set_new(waiting->by_lane, lane, describe_lane(waiting->workers, lane));
    if (json_object_set(task, "waiting", json_object_get(waiting->by_lane, lane)) < 0)
        return error_oom(error);
    return 0;
}
