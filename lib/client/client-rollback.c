#include "client-rollback.h"

#include <poll.h>

#include "client-ask.h"
#include "client-launch.h"
#include "file.h"
#include "paths.h"
#include "rollback-fit.h"

/* Other requests can wake the sandbox between the two steps. */
#define TRIES_MAX 20
/* A resume can still meet the launcher that is dying, and then the start that it has left. */
#define RESUMES_MAX 3
/* If the sandbox is still paused this long after its pause, the client that was rolling it back has died. */
#define SECOND_STEP_TIMEOUT (30 * SECOND)
#define ROLLBACK_TIMEOUT (5 * MINUTE)
#define POLL_INTERVAL (100 * MSEC)

static int open_target(uid_t owner, const char *name, Error *error) {
    char path[PATH_MAX];

    if (owner == geteuid())
        return client_open_snapshot(name, SNAPSHOT_NAMED, error);

    /* Only root gets this far with another user's sandbox. */
    snprintf(path, sizeof path, SBX_SNAPSHOTS_DIR "/%u/%s", owner, snapshot_entry(name, SNAPSHOT_NAMED).text);
    int snapshot = dir_open(AT_FDCWD, path);
    if (snapshot >= 0)
        return snapshot;
    error_set(error, ENOENT, "a sandbox can go back only to a snapshot of its owner's, who has none named %s",
              name);
    return error_reason(error, ENOENT, "no_snapshot");
}

/* sbx-disk decides. This only spares a running sandbox a pause that is sure to be for nothing. */
static int check_target(const Connection *connection, const char *name, Error *error) {
    auto_json json_t *machine = NULL, *record = NULL;
    Slot slot;

    if (slot_read(connection->name, &slot) < 0 || job_read_file(connection->name, JOB_MACHINE, &machine) < 0)
        return client_gone(error);
    auto_close int snapshot = open_target(slot.owner, name, error);
    if (snapshot < 0)
        return snapshot;
    int r = snapshot_read(snapshot, &record, error);
    if (r < 0)
        return r;
    if (!snapshot_has_uses_left(record)) {
        error_set(error, EMLINK, "the snapshot was made for one use, and has had it");
        return error_reason(error, EMLINK, "spent");
    }
    return rollback_check_fit(machine, record, snapshot_is_disks_only(snapshot), error);
}

static void forget_run(Connection *connection) {
    connection_done(connection);
    connection->invocation[0] = '\0';
    connection->started_it = false;
}

/* Returns -ESHUTDOWN if the sandbox is not running. */
static int pause_sandbox(Connection *connection, Rollback *rollback, Error *error) {
    SaveRequest save = {.kind = SNAPSHOT_PAUSED, .for_rollback = true};

    forget_run(connection);
    int r = client_connect(connection, error);
    if (r < 0)
        return r;
    r = check_target(connection, rollback->snapshot, error);
    if (r < 0)
        return r;
    r = client_save_with(rollback->saver, connection, &save, NULL, error);
    /* If the answer was lost, the pause may have been made all the same. */
    if (r >= 0 || str_equal(error->reason, "unresponsive"))
        rollback->was_running = true;
    return r < 0 ? r : 0;
}

static int resume_from_snapshot(Connection *connection, const char *snapshot, json_t **ret_state,
                                Error *error) {
    LaunchRequest request = {.verb = "rollback", .arguments = json_pack("{s:s}", "rollback_to", snapshot)};

    forget_run(connection);
    int r = client_ask(connection, &request, error);
    if (r < 0)
        return r;
    connection->started_it = true;
    r = client_connect(connection, error);
    if (r >= 0)
        r = client_call(connection, "status", NULL, CALL_TIMEOUT, ret_state, error);
    if (r != -ESHUTDOWN || !connection->paused)
        return r;

    /* The guest did not start, and the run's record says why. */
    *error = client_explain(connection, r, error).why;
    return -EREMOTE;
}

static bool is_contended(const Error *error) {
    return str_equal(error->reason, "not_ready") || str_equal(error->reason, "name_in_use") ||
           str_equal(error->reason, "no_sandbox");
}

static int try_to_roll_back(Connection *connection, Rollback *rollback, json_t **ret_state, Error *error) {
    int r = pause_sandbox(connection, rollback, error);
    if (r < 0 && r != -ESHUTDOWN)
        return r;
    *error = (Error){0};
    return resume_from_snapshot(connection, rollback->snapshot, ret_state, error);
}

static int give_up(Connection *connection, const Rollback *rollback, int code, Error *error) {
    Error resuming = {0};

    forget_run(connection);
    if (rollback->was_running && client_resume(connection, &resuming) < 0)
        return error_prefix(error, code, "%s was not rolled back, and is now paused, with nothing lost",
                            connection->name);
    return error_prefix(error, code, "%s was not rolled back, and is as it was", connection->name);
}

/* sbx-launch was lost, and may be starting the snapshot's guest. So the caller cannot be told which guest it
 * has, but it must not be left with a pause that it never asked for. */
static void resume_in_doubt(Connection *connection, const Rollback *rollback) {
    for (unsigned tries = 0; rollback->was_running && tries < RESUMES_MAX; tries++) {
        forget_run(connection);
        if (client_resume(connection, &(Error){0}) >= 0)
            return;
    }
}

int client_rollback(Connection *connection, Rollback *rollback, json_t **ret_state, Error *error) {
    int r = snapshot_name_check(rollback->snapshot, error);
    if (r < 0)
        return r;

    for (unsigned tries = 0; tries < TRIES_MAX; tries++) {
        r = try_to_roll_back(connection, rollback, ret_state, error);
        if (r >= 0)
            return 0;
        /* The snapshot's guest has run and then failed. */
        if (connection->started_it && !connection->paused)
            return r;
        if (str_equal(error->reason, "unresponsive")) {
            resume_in_doubt(connection, rollback);
            return r;
        }
        if (!is_contended(error))
            return give_up(connection, rollback, r, error);

        /* This waits for the other request. If there was none, the sandbox has ended or never existed. */
        r = client_resume(connection, error);
        if (r < 0)
            return str_equal(error->reason, "no_sandbox") ? -ESHUTDOWN : r;
        rollback->was_running = true;
    }
    *error = (Error){0};
    error_set(error, EAGAIN, "%s was not rolled back, because other requests kept waking it",
              connection->name);
    return error_reason(error, EAGAIN, "not_ready");
}

static bool rollback_is_over(Connection *latest, usec_t began) {
    auto_json json_t *status = json_object();
    Slot slot;

    forget_run(latest);
    if (client_add_state(latest, status) != -ESHUTDOWN)
        return str_equal(json_get_text(status, "state", ""), "running");
    forget_run(latest);
    if (client_open_run(latest, &(Error){0}) < 0)
        return true;
    if (slot_read(latest->name, &slot) >= 0)
        return false;
    return !latest->paused || now(CLOCK_REALTIME) > usec_add(began, SECOND_STEP_TIMEOUT);
}

void client_await_rollback(const Connection *connection, uint32_t id, json_t **record) {
    usec_t began = json_get_number(*record, "rollback_began_usec", 0);
    usec_t deadline = now(CLOCK_MONOTONIC) + ROLLBACK_TIMEOUT;
    auto_connection Connection latest = CONNECTION_NONE;
    auto_json json_t *sandbox = NULL, *final = NULL;
    Error ignored = {0};

    if (began == 0)
        return;
    memcpy(latest.name, connection->name, sizeof latest.name);
    while (!rollback_is_over(&latest, began) && now(CLOCK_MONOTONIC) < deadline) {
        struct pollfd interrupt = {.fd = client_interrupt_fd(), .events = POLLIN};
        if (poll(&interrupt, 1, POLL_INTERVAL / MSEC) > 0)
            return;
    }

    if (client_read_run(&latest, /* ended= */ false, &sandbox, &ignored) < 0)
        return;
    if (run_read_execution(latest.run, sandbox, id, &final, &ignored) < 0)
        return;
    if (!str_equal(json_get_text(final, "reason", ""), "rolled_back"))
        return;
    json_decref(*record);
    *record = TAKE(final);
}
