/* Starting, restarting and ending the processes that run attempts. */
#include "attempt-children.h"

#include <signal.h>
#include <sys/wait.h>

#include "attempt.h"
#include "client-launch.h"
#include "format.h"
#include "process.h"
#include "slot.h"
#include "spool.h"
#include "task-log.h"
#include "task-queue.h"

#define CRASHES_MAX 5
/* The delay before a restart grows by this much with each crash. */
#define RESTART_DELAY_STEP (2 * SECOND)

void children_init(Children *children, Worker *worker, const Offer *offer) {
    children->worker = worker;
    children->offer = offer;
    children->count = 0;
    /* Children inherit this, so the signal cannot kill one that has not begun to listen for it. */
    (void)signal(ATTEMPT_END_SIGNAL, SIG_IGN);
}

static Attempt attempt_of(const Child *child) {
    return (Attempt){.id = child->task, .number = child->attempt};
}

/* The child is executed anew, because a connection to the store does not survive a fork. It is executed from
 * the file that is running, so that both keep the same version during an upgrade. */
static void start_process(const Children *children, Child *child) {
    Formatted number = format_count((uint64_t)child->attempt);
    char *store = (char *)worker_store_name(children->worker);
    char *const argv[] = {"sbx-worker", "attempt", child->task, number.text, store, NULL};

    child->was_told_to_end = false;
    int pid = process_spawn(&(Spawn){.program = "/proc/self/exe", .argv = argv, .environment = environ});
    if (pid < 0) {
        child->crashes++;
        return;
    }
    child->pid = pid;
}

void children_add(Children *children, Attempt attempt, const char *lane) {
    auto_json json_t *needs = lane_needs(lane);

    if (children->count == SLOTS_MAX)
        return;
    Child *child = &children->all[children->count++];
    *child = (Child){.attempt = attempt.number,
                     .memory = offer_memory_for(children->offer, children->worker, needs)};
    snprintf(child->task, sizeof child->task, "%s", attempt.id);
    snprintf(child->tenant, sizeof child->tenant, "%.*s", (int)strcspn(lane, " "), lane);
    start_process(children, child);
}

/* The last child takes the place of the one that is removed. */
static void remove_child(Children *children, Child *child) {
    children->count--;
    *child = children->all[children->count];
}

static void stop_sandbox(const char *name) {
    auto_connection Connection connection = CONNECTION_NONE;
    Error ignored = {0};

    if (client_name(&connection, name, &ignored) < 0)
        return;
    (void)client_stop(&connection, &ignored);
}

static void stop_sandbox_and_remove(Children *children, Child *child) {
    stop_sandbox(task_job(child->task, child->attempt).text);
    remove_child(children, child);
}

static void give_back_after_crashes(Worker *worker, const Child *child) {
    Outcome why = outcome_vanished("vm_died", "the worker's process for it kept dying");

    int end = task_give_back(&worker->store, attempt_of(child), &why, true,
                             worker_setting(worker, KEY_TASK_RETENTION), &(Error){0});
    if (end >= 0)
        log_attempt_end(attempt_of(child), end, &why);
}

static bool is_time_to_restart(const Children *children, const Child *child) {
    if (child->pid > 0 || child->crashes >= CRASHES_MAX)
        return false;
    if (worker_has_obstacle(children->worker))
        return false;
    return now(CLOCK_MONOTONIC) >= child->restart_at;
}

static void tell_to_end(Child *child) {
    if (child->was_told_to_end)
        return;
    if (kill(child->pid, ATTEMPT_END_SIGNAL) == 0)
        child->was_told_to_end = true;
}

/* `lease` is NULL if the child's attempt is not leased to this host any more. The child may be removed. */
static void reconcile_child(Children *children, Child *child, const json_t *lease) {
    if (!lease) {
        if (child->pid > 0)
            tell_to_end(child);
        else
            stop_sandbox_and_remove(children, child);
        return;
    }

    if (is_time_to_restart(children, child))
        start_process(children, child);
    if (child->pid > 0) {
        if (json_get_number(lease, "cancelled", 0))
            tell_to_end(child);
    } else if (child->crashes >= CRASHES_MAX) {
        give_back_after_crashes(children->worker, child);
        stop_sandbox_and_remove(children, child);
    }
}

static bool runs_attempt(const Child *child, Attempt attempt) {
    return child->attempt == attempt.number && str_equal(child->task, attempt.id);
}

static bool has_child_for(const Children *children, Attempt attempt) {
    for (size_t i = 0; i < children->count; i++)
        if (runs_attempt(&children->all[i], attempt))
            return true;
    return false;
}

static const json_t *find_lease(const json_t *leases, const Child *child) {
    const json_t *lease;
    size_t i;

    json_array_foreach (leases, i, lease)
        if (runs_attempt(child, attempt_from_row(lease)))
            return lease;
    return NULL;
}

void children_reconcile(Children *children, const json_t *leases) {
    const json_t *lease;
    size_t i;

    json_array_foreach (leases, i, lease) {
        Attempt attempt = attempt_from_row(lease);
        if (!has_child_for(children, attempt))
            children_add(children, attempt, json_get_text(lease, "lane", ""));
    }
    /* This goes backwards, because removing a child moves the last one. */
    for (i = children->count; i > 0; i--) {
        Child *child = &children->all[i - 1];
        reconcile_child(children, child, find_lease(leases, child));
    }
}

void children_stop_orphans(const Children *children) {
    auto_free Slot *slots = NULL;
    int count = slot_list(&slots);

    for (int i = 0; i < count; i++) {
        const char *name = slots[i].name;
        if (slot_present_owner(&slots[i]) != geteuid())
            continue;
        if (!text_after(name, TASK_PREFIX))
            continue;
        if (!children_own_sandbox(children, name))
            stop_sandbox(name);
    }
}

static Child *find_by_pid(Children *children, pid_t pid) {
    for (size_t i = 0; i < children->count; i++)
        if (children->all[i].pid == pid)
            return &children->all[i];
    return NULL;
}

static void handle_exit(Children *children, Child *child, int code) {
    switch (code) {
    case EXIT_SUCCESS:
    case EXIT_HOST_FULL:
    case EXIT_HOST_FAULT:
        remove_child(children, child);
        break;
    default:
        /* The attempt is not recorded, and its command may be running. A heartbeat starts a new process. */
        child->pid = 0;
        child->restart_at = now(CLOCK_MONOTONIC) + child->crashes * RESTART_DELAY_STEP;
        child->crashes++;
    }
}

void children_reap(Children *children, ChildEnded *on_ended, void *userdata) {
    for (;;) {
        int status;
        pid_t pid = waitpid(-1, &status, WNOHANG);
        if (pid <= 0)
            return;
        Child *child = find_by_pid(children, pid);
        if (!child)
            continue;
        int code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
        if (WIFSIGNALED(status))
            spools_sweep();
        on_ended(child->tenant, code, userdata);
        handle_exit(children, child, code);
    }
}

bool children_own_sandbox(const Children *children, const char *name) {
    for (size_t i = 0; i < children->count; i++) {
        const Child *child = &children->all[i];
        if (str_equal(task_job(child->task, child->attempt).text, name))
            return true;
    }
    return false;
}

uint64_t children_memory(const Children *children, const char *tenant) {
    uint64_t memory = 0;

    for (size_t i = 0; i < children->count; i++)
        if (!tenant || str_equal(children->all[i].tenant, tenant))
            memory += children->all[i].memory;
    return memory;
}
