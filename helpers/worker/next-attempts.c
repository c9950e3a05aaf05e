#include "next-attempts.h"

#include "client-launch.h"
#include "file.h"
#include "offer-match.h"
#include "paths.h"
#include "task-queue.h"

/* So many names fit in a request to sbx-launch. */
#define NAMES_MAX 64

static TaskJob next_job_of(const json_t *row) {
    Attempt last = attempt_from_row(row);

    return task_job(last.id, last.number + 1);
}

static bool is_taking_tasks(const json_t *worker) {
    return json_get_number(worker, "draining", 0) == 0 && !worker_is_overdue(worker);
}

/* If several hosts prepared for the same tasks, all but one of them would do so in vain. */
static bool is_only_taker(const json_t *workers, const json_t *row) {
    auto_json json_t *needs = lane_needs(json_get_text(row, "lane", ""));
    const json_t *worker;
    size_t i;

    json_array_foreach (workers, i, worker) {
        if (str_equal(json_get_text(worker, "id", ""), json_get_text(row, "worker", ""))) {
            if (json_get_number(worker, "draining", 0) != 0)
                return false;
            continue;
        }
        auto_json json_t *offer = sql_json(worker, "offer");
        if (is_taking_tasks(worker) && offer_meets(offer, needs))
            return false;
    }
    return true;
}

int next_attempts_list(Sql *store, const json_t *row, json_t **ret_names, Error *error) {
    auto_json json_t *queued = NULL, *workers = NULL, *names = json_array();

    int count = lane_list_next(store, json_get_text(row, "lane", ""), &queued, error);
    if (count < 0)
        return count;
    if (count > 0) {
        int r = worker_rows(store, &workers, error);
        if (r < 0)
            return r;
        if (!is_only_taker(workers, row))
            count = 0;
    }

    for (int i = 0; i < MIN(count, NAMES_MAX); i++) {
        TaskJob job = next_job_of(json_array_get(queued, (size_t)i));
        if (json_array_append_new(names, json_string(job.text)) < 0)
            return error_oom(error);
    }
    *ret_names = TAKE(names);
    return 0;
}

/* A member has its folder before it has a slot. */
static bool may_be_member(const Children *children, const char *name) {
    Slot slot;

    if (!name_is_of_attempt(name) || children_own_sandbox(children, name))
        return false;
    return slot_read(name, &slot) < 0 || slot.pooled;
}

/* Returns 1 if the task is queued, and its next attempt would have this name. */
static int is_still_to_come(Sql *store, const char *name, Error *error) {
    auto_json json_t *row = NULL;
    char id[TASK_ID_LENGTH + 1];

    snprintf(id, sizeof id, "%.*s", (int)TASK_ID_LENGTH, name);
    int r = task_find(store, id, NULL, &row, error);
    if (r <= 0)
        return r;
    if (!str_equal(json_get_text(row, "state", ""), "queued"))
        return 0;
    return str_equal(next_job_of(row).text, name);
}

int next_attempts_give_up_stale(const Children *children, bool is_draining, Error *error) {
    auto_closedir DIR *jobs = dir_stream(AT_FDCWD, SBX_JOBS_DIR);
    auto_json json_t *unwanted = json_array();
    char name[NAME_LENGTH_MAX + 1];

    DIR_EACH (entry, jobs) {
        if (!job_name_from_entry(entry->d_name, JOB_SUFFIX, name) || !may_be_member(children, name))
            continue;
        int r = is_draining ? 0 : is_still_to_come(&children->worker->store, name, error);
        if (r < 0)
            return r;
        if (r > 0)
            continue;
        if (json_array_append_new(unwanted, json_string(name)) < 0)
            return error_oom(error);
        if (json_array_size(unwanted) == NAMES_MAX)
            break;
    }
    /* After a failure, the members are found again in the next pass. */
    if (json_array_size(unwanted) > 0)
        (void)client_give_up_members(unwanted, &(Error){0});
    return 0;
}
