/* sbx-worker leases tasks from the store, and runs each attempt in a child process. This file has its event
 * loop and its heartbeat.
 *
 * The worker keeps no state that matters. The store says which attempts belong to this host, and the name of
 * an attempt's sandbox follows from the attempt. So after a restart of the worker, or the death of a child, a
 * new process finds the sandbox and goes on with it. */
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <sodium.h>
#include <systemd/sd-daemon.h>
#include <systemd/sd-event.h>

#include "attempt.h"
#include "journal.h"
#include "leasing.h"
#include "next-attempts.h"
#include "paths.h"
#include "task-queue.h"

#define HEARTBEATS_IN_A_LEASE 6
/* An idle worker on SQLite gets a notice for everything but the expiry of tasks, so it can beat slowly. */
#define IDLE_HEARTBEAT MINUTE
#define HURRIED_HEARTBEAT (100 * MSEC)
#define RECONNECT_DELAY SECOND
#define NOTICE_SOCKET SD_LISTEN_FDS_START

/* All times are on the monotonic clock. */
typedef struct State {
    Worker worker;
    Offer offer;
    Children children;
    Leasing leasing;
    QueueState queue;

    sd_event *loop;
    sd_event_source *store_source; /* It watches the connection to PostgreSQL. */
    usec_t next_heartbeat;
    usec_t next_try; /* After a failure, nothing is done before this. */
    bool is_draining;
    bool has_stopped_orphans;
    Error last_trouble; /* What the journal was last told. */
} State;

static void on_notice(char letter, void *userdata) {
    State *state = userdata;

    leasing_wake(&state->leasing);
    if (letter == NOTICE_CHANGED)
        state->next_heartbeat = 0;
}

static void take_local_notices(State *state) {
    char letter;

    while (recv(NOTICE_SOCKET, &letter, 1, MSG_DONTWAIT) == 1)
        on_notice(letter, state);
}

static int on_notice_socket(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    take_local_notices(userdata);
    return 0;
}

/* This only wakes the loop. do_due_work() takes the notices, because any query may read some of them too. */
static int on_store_readable(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    return 0;
}

/* A member of the pool may appear after its task has gone, and after the pass that would have found it. */
static int on_new_job(sd_event_source *source, const struct inotify_event *event, void *userdata) {
    State *state = userdata;

    if (event->len == 0 || text_after(event->name, TASK_PREFIX))
        leasing_wake(&state->leasing);
    return 0;
}

static void on_child_ended(const char *tenant, int code, void *userdata) {
    State *state = userdata;

    /* The cause may be one that keeps every task from starting. A heartbeat finds out. */
    bool host_is_suspect = leasing_note_exit(&state->leasing, tenant, code);
    if (host_is_suspect)
        state->next_heartbeat = 0;
}

static int on_sigchld(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata) {
    State *state = userdata;

    children_reap(&state->children, on_child_ended, state);
    return 0;
}

static int connect_store(State *state, Error *error) {
    Sql *store = &state->worker.store;

    if (sql_is_open(store))
        return 0;
    int r = worker_connect(&state->worker, error);
    if (r < 0)
        return r;
    if (!store->is_postgres)
        return 0;
    r = sd_event_add_io(state->loop, &state->store_source, sql_notice_fd(store), EPOLLIN, on_store_readable,
                        NULL);
    if (r < 0)
        return error_system(error, r, "cannot watch the store");
    return 0;
}

static void disconnect_store(State *state) {
    state->store_source = sd_event_source_disable_unref(state->store_source);
    worker_disconnect(&state->worker);
}

static usec_t busy_interval(const State *state) {
    return worker_setting(&state->worker, KEY_TASK_LEASE) / HEARTBEATS_IN_A_LEASE;
}

static bool is_busy(const State *state) {
    return state->children.count > 0 || state->queue.has_tasks;
}

static void slow_down_if_idle(State *state) {
    const Worker *worker = &state->worker;

    if (worker->store.is_postgres || worker_has_obstacle(worker))
        return;
    if (is_busy(state))
        return;
    /* With a short TaskRetention=, finished tasks have to be deleted more often. */
    usec_t retention = worker_setting(worker, KEY_TASK_RETENTION), shortest = busy_interval(state);
    state->next_heartbeat = now(CLOCK_MONOTONIC) + MIN(IDLE_HEARTBEAT, MAX(retention, shortest));
}

static void beat_within(State *state, usec_t delay) {
    usec_t latest = now(CLOCK_MONOTONIC) + delay;

    state->next_heartbeat = MIN(state->next_heartbeat, latest);
}

static int announce(State *state, usec_t lease, Error *error) {
    Worker *worker = &state->worker;
    usec_t due_in = worker->store.is_postgres ? lease : lease + IDLE_HEARTBEAT;

    int r = offer_refresh(&state->offer, worker, error);
    if (r < 0)
        return r;
    r = worker_announce(&worker->store, &worker->id, state->offer.json, due_in, error);
    if (r < 0)
        return r;
    state->is_draining = r > 0;
    return 0;
}

/* Renews the leases and the offer, makes the children match the store, and does the housekeeping. */
static int heartbeat(State *state, Error *error) {
    Worker *worker = &state->worker;
    auto_json json_t *leases = NULL;

    worker_reload_settings(worker);
    usec_t lease = worker_setting(worker, KEY_TASK_LEASE);
    state->next_heartbeat = now(CLOCK_MONOTONIC) + busy_interval(state);
    leasing_wake(&state->leasing);

    int r = leases_renew(&worker->store, &worker->id, lease, &leases, error);
    if (r < 0)
        return r;
    r = announce(state, lease, error);
    if (r < 0)
        return r;
    children_reconcile(&state->children, leases);
    if (!state->has_stopped_orphans)
        children_stop_orphans(&state->children);
    state->has_stopped_orphans = true;

    r = housekeeping_run(worker, &state->offer, &state->queue, error);
    if (r < 0)
        return r;
    slow_down_if_idle(state);
    return 0;
}

static int do_due_work(State *state, Error *error) {
    int r = connect_store(state, error);
    if (r < 0)
        return r;

    state->queue.awaits_fresh_offer = false;
    if (now(CLOCK_MONOTONIC) >= state->next_heartbeat) {
        r = heartbeat(state, error);
        if (r < 0)
            return r;
    }
    if (now(CLOCK_MONOTONIC) >= state->leasing.next_run) {
        r = leasing_run(&state->leasing, state->is_draining, &state->queue, error);
        if (r < 0)
            return r;
        r = next_attempts_give_up_stale(&state->children, state->is_draining, error);
        if (r < 0)
            return r;
    }

    if (is_busy(state))
        beat_within(state, busy_interval(state));
    if (state->queue.awaits_fresh_offer)
        beat_within(state, HURRIED_HEARTBEAT);
    return sql_take_notices(&state->worker.store, on_notice, state, error);
}

/* Tells systemd the worker's status, and the journal when the trouble changes. An empty `trouble` is none. */
static void report_status(State *state, const Error *trouble) {
    bool has_changed = !str_equal(trouble->message, state->last_trouble.message);

    state->last_trouble = *trouble;
    if (trouble->message[0]) {
        if (has_changed)
            journal_log(EVENT_WORKER, LOG_WARNING, NULL, "Running tasks go on, but none can be taken: %s",
                        trouble->message);
        (void)sd_notifyf(0, "STATUS=Waiting: %s", trouble->message);
        return;
    }
    if (has_changed)
        journal_log(EVENT_WORKER, LOG_NOTICE, NULL, "Tasks can be taken again.");
    (void)sd_notifyf(0, "STATUS=%s %zu of %" PRIu64 " slots are busy.",
                     state->is_draining ? "Draining;" : "Taking tasks;", state->children.count,
                     offer_slots(&state->offer));
}

/* No failure ends the worker. It drops the connection to the store, and tries again shortly. */
static void work_and_report(State *state) {
    Error error = {0};

    if (now(CLOCK_MONOTONIC) < state->next_try)
        return;
    if (do_due_work(state, &error) >= 0) {
        report_status(state, &state->worker.obstacle);
        return;
    }
    disconnect_store(state);
    state->next_heartbeat = 0;
    state->next_try = now(CLOCK_MONOTONIC) + RECONNECT_DELAY;
    report_status(state, &error);
}

static usec_t time_until_due(const State *state) {
    usec_t current = now(CLOCK_MONOTONIC);
    usec_t due = MAX(state->next_try, MIN(state->next_heartbeat, state->leasing.next_run));

    return due > current ? due - current : 0;
}

/* Returns only if it fails. */
static int run_loop(State *state) {
    int r = sd_event_new(&state->loop);
    if (r < 0)
        return r;
    r = sd_event_add_io(state->loop, NULL, NOTICE_SOCKET, EPOLLIN, on_notice_socket, state);
    if (r < 0)
        return r;
    r = sd_event_add_signal(state->loop, NULL, SIGCHLD | SD_EVENT_SIGNAL_PROCMASK, on_sigchld, state);
    if (r < 0)
        return r;
    /* Without this watch, the next heartbeat finds such a member. */
    (void)sd_event_add_inotify(state->loop, NULL, SBX_JOBS_DIR, IN_CREATE, on_new_job, state);

    (void)sd_notify(0, "READY=1");
    for (;;) {
        work_and_report(state);
        r = sd_event_run(state->loop, time_until_due(state));
        if (r < 0)
            return r;
    }
}

/* A host that has never had a task needs no worker. The socket starts it again for the first one. */
static bool is_needed(State *state) {
    if (tasks_exist(SBX_API_DIR, &state->worker.settings))
        return true;
    /* A notice that is left unread would make systemd start the worker again at once. The first task may have
     * arrived with one of them, so the store is looked for once more. */
    take_local_notices(state);
    return tasks_exist(SBX_API_DIR, &state->worker.settings);
}

static int serve(Error *error) {
    /* It lives until the process exits, and is never freed. */
    static State state;

    if (sd_listen_fds(1) != 1)
        return error_set(error, EINVAL, "this is started by sbx-worker.service; see sbx-worker(8)");
    int r = worker_read_settings(&state.worker.settings, error);
    if (r < 0)
        return r;
    if (!is_needed(&state)) {
        (void)sd_notify(0, "READY=1\nSTATUS=No task has been submitted yet.");
        return 0;
    }

    r = worker_id(&state.worker.id, error);
    if (r < 0)
        return r;
    r = offer_init(&state.offer, error);
    if (r < 0)
        return r;
    children_init(&state.children, &state.worker, &state.offer);
    r = leasing_init(&state.leasing, &state.worker, &state.offer, &state.children, error);
    if (r < 0)
        return r;

    r = run_loop(&state);
    return error_system(error, r, "the event loop failed");
}

int main(int argc, char **argv) {
    Error error = {0};

    umask(077);
    (void)signal(SIGPIPE, SIG_IGN);
    if (sodium_init() < 0) {
        say("cannot initialize libsodium");
        return EXIT_FAILURE;
    }

    /* The worker runs its children as: sbx-worker attempt TASK NUMBER STORE */
    if (argc == 5 && str_equal(argv[1], "attempt"))
        return attempt_run((Attempt){.id = argv[2], .number = strtoll(argv[3], NULL, 10)}, argv[4]);

    if (serve(&error) < 0) {
        say("%s", error.message);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
