/* Choosing which queued tasks this host leases, and when. */
#include "leasing.h"

#include "asset-survey.h"
#include "attempt.h"
#include "format.h"
#include "journal.h"
#include "offer-match.h"
#include "slot.h"
#include "task-log.h"
#include "task-queue.h"

/* A full host is polled, because nothing tells the worker when a sandbox that is not a task ends. */
#define FULL_HOST_DELAY SECOND
/* In each period, memory is kept free for a large task during this first part only. */
#define RESERVATION_MAX (5 * MINUTE)
#define RESERVATION_PERIOD (4 * RESERVATION_MAX)
/* Without a back-off, a host that fails every start would use up the attempts of the whole queue. Each tenant
 * has its own, because a tenant can make its own starts fail. */
#define BACK_OFF_FIRST (2 * SECOND)
#define BACK_OFF_LONGEST (5 * MINUTE)

int leasing_init(Leasing *leasing, Worker *worker, const Offer *offer, Children *children, Error *error) {
    *leasing = (Leasing){.worker = worker, .offer = offer, .children = children, .back_off = json_object()};
    if (!leasing->back_off)
        return error_oom(error);
    return 0;
}

void leasing_wake(Leasing *leasing) {
    leasing->next_run = 0;
}

/* An estimate of what admission would still allow. */
typedef struct Room {
    bool admits_any; /* It is false if a limit on the number of sandboxes is reached. */
    uint64_t memory;
} Room;

static Room estimate_room(const Leasing *leasing) {
    const Worker *worker = leasing->worker;
    uint64_t capacity = leasing->offer->memory / 1000 * worker_setting(worker, KEY_MEMORY_OVERCOMMIT);
    auto_free Slot *slots = NULL;

    /* A child counts from the moment of its lease, before its sandbox has been admitted. */
    uint64_t memory_used = children_memory(leasing->children, NULL);
    uint64_t all_sandboxes = leasing->children->count, own_sandboxes = leasing->children->count;

    int count = slot_list(&slots);
    for (int i = 0; i < count; i++) {
        if (!slot_is_sandbox(&slots[i]))
            continue;
        if (children_own_sandbox(leasing->children, slots[i].name))
            continue;
        memory_used += slots[i].memory;
        all_sandboxes++;
        if (slots[i].owner == geteuid())
            own_sandboxes++;
    }

    bool host_has_room = all_sandboxes < worker_setting(worker, KEY_MAX_SANDBOXES);
    bool user_has_room = own_sandboxes < worker_setting(worker, KEY_MAX_SANDBOXES_PER_USER);
    return (Room){.admits_any = host_has_room && user_has_room,
                  .memory = capacity - MIN(capacity, memory_used)};
}

static bool is_backing_off(const Leasing *leasing, const char *tenant) {
    usec_t until = json_get_number(json_object_get(leasing->back_off, tenant), "until", 0);

    return now(CLOCK_MONOTONIC) < until;
}

/* Small tasks could keep a large one out for ever, and waiting for a large one could leave the host idle. So
 * the two take turns. */
static bool is_large_tasks_turn(Leasing *leasing) {
    usec_t current = now(CLOCK_MONOTONIC);

    if (leasing->waiting_since == 0 || current - leasing->waiting_since > RESERVATION_PERIOD)
        leasing->waiting_since = current;
    return current - leasing->waiting_since < RESERVATION_MAX;
}

/* What to do about the first task of a lane. */
typedef enum Decision {
    DECISION_LEASE,
    DECISION_SKIP_LANE,
    DECISION_SKIP_TENANT, /* Lease nothing else of this tenant's, so that memory becomes free for this task.
                           */
    DECISION_SKIP_ALL,    /* The same for all tenants. */
} Decision;

static Decision decide(Leasing *leasing, const Room *room, const char *tenant, const json_t *needs) {
    if (!room->admits_any || is_backing_off(leasing, tenant))
        return DECISION_SKIP_LANE;

    uint64_t wanted = offer_memory_for(leasing->offer, leasing->worker, needs);
    if (wanted <= room->memory)
        return DECISION_LEASE;
    /* If sandboxes that are not tasks are in the way, holding other tasks back would not help. */
    if (wanted > room->memory + children_memory(leasing->children, NULL))
        return DECISION_SKIP_LANE;
    /* If the tenant's own tasks are in the way, only that tenant has to wait. */
    if (wanted <= room->memory + children_memory(leasing->children, tenant))
        return DECISION_SKIP_TENANT;
    return is_large_tasks_turn(leasing) ? DECISION_SKIP_ALL : DECISION_SKIP_TENANT;
}

/* Returns 1 if a task was leased, and 0 if another worker was faster or the task's assets are not free. */
static int lease_from_lane(Leasing *leasing, const json_t *head, LeasePass *pass, Error *error) {
    const char *lane = json_get_text(head, "lane", "");
    Worker *worker = leasing->worker;
    auto_json json_t *row = NULL;

    int r = survey_allows_lease(worker, leasing->offer, head, pass, error);
    /* Nothing tells the worker when a volume becomes free. */
    if (r == 0)
        leasing->next_run = now(CLOCK_MONOTONIC) + FULL_HOST_DELAY;
    if (r <= 0)
        return r;
    r = lane_lease(&worker->store, lane, &worker->id, worker_setting(worker, KEY_TASK_LEASE), &row, error);
    if (r <= 0)
        return r;
    Attempt attempt = attempt_from_row(row);
    log_leased(attempt);
    children_add(leasing->children, attempt, lane);
    return 1;
}

/* Returns 1 if a task was leased. `heads` is from lanes_list(), which keeps each tenant's lanes together. */
static int lease_one(Leasing *leasing, const json_t *heads, QueueState *queue, Error *error) {
    auto_json json_t *awaited = json_array();
    LeasePass pass = {awaited, &queue->awaits_fresh_offer};
    Room room = estimate_room(leasing);
    const char *skipped_tenant = "";
    const json_t *head;
    size_t i;

    json_array_foreach (heads, i, head) {
        const char *tenant = json_get_text(head, "tenant", "");
        const json_t *needs = json_object_get(head, "needs");
        if (str_equal(tenant, skipped_tenant))
            continue;
        if (!offer_meets(leasing->offer->json, needs))
            continue;

        Decision decision = decide(leasing, &room, tenant, needs);
        if (decision == DECISION_LEASE) {
            int r = lease_from_lane(leasing, head, &pass, error);
            if (r != 0)
                return r;
            continue;
        }
        leasing->next_run = now(CLOCK_MONOTONIC) + FULL_HOST_DELAY;
        if (decision == DECISION_SKIP_ALL)
            break;
        if (decision == DECISION_SKIP_TENANT)
            skipped_tenant = tenant;
    }
    return 0;
}

int leasing_run(Leasing *leasing, bool is_draining, QueueState *queue, Error *error) {
    Worker *worker = leasing->worker;

    if (now(CLOCK_MONOTONIC) < leasing->paused_until) {
        leasing->next_run = leasing->paused_until;
        return 0;
    }
    leasing->next_run = FOREVER;
    if (is_draining || worker_has_obstacle(worker))
        return 0;

    while (leasing->children->count < offer_slots(leasing->offer)) {
        auto_json json_t *heads = NULL;
        int r = lanes_list(&worker->store, &heads, error);
        if (r <= 0)
            return r;
        queue->has_tasks = true;
        if (survey_lanes(leasing->offer, heads))
            queue->awaits_fresh_offer = true;

        r = lease_one(leasing, heads, queue, error);
        if (r == 0)
            r = housekeeping_fail_unschedulable(worker, leasing->offer, heads, queue, error);
        /* If nothing was leased and nothing was failed, another round would find the same queue. */
        if (r <= 0)
            return r;
    }
    return 0;
}

static void back_off(Leasing *leasing, const char *tenant) {
    usec_t previous = json_get_number(json_object_get(leasing->back_off, tenant), "delay", 0);
    usec_t delay = MIN(MAX(2 * previous, BACK_OFF_FIRST), BACK_OFF_LONGEST);
    usec_t until = now(CLOCK_MONOTONIC) + delay;

    json_object_set_new(leasing->back_off, tenant,
                        json_pack("{s:I,s:I}", "delay", (json_int_t)delay, "until", (json_int_t)until));
    journal_log(EVENT_WORKER, LOG_WARNING, NULL,
                "This host could not start a task of %s, and takes none of theirs for %s.", tenant,
                format_time(delay).text);
}

bool leasing_note_exit(Leasing *leasing, const char *tenant, int code) {
    leasing_wake(leasing);
    switch (code) {
    case EXIT_SUCCESS:
        json_object_del(leasing->back_off, tenant);
        return false;
    case EXIT_HOST_FULL:
        leasing->paused_until = now(CLOCK_MONOTONIC) + FULL_HOST_DELAY;
        return false;
    default:
        back_off(leasing, tenant);
        return true;
    }
}
