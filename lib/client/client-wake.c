/* Connects to a sandbox for work that needs its guest, and wakes it if it sleeps.
 *
 * No request is ever sent to a sandbox that may be falling asleep. The client first sends "stay", which
 * changes nothing in the guest and so can be repeated. The supervisor either answers it and then stays awake
 * for this client, or is asleep before it has answered. */
#include "client-wake.h"

#include <poll.h>

#include "client-ask.h"
#include "client-launch.h"
#include "client-snapshot.h"
#include "file.h"
#include "paths.h"

/* How long a request waits for a sandbox that others keep pausing or waking. */
#define WAKE_TIMEOUT (5 * MINUTE)
#define POLL_FIRST (5 * MSEC)
#define POLL_LONGEST (200 * MSEC)

/* A paused sandbox's snapshot stays until the run that was resumed from it has ended or is paused again. */
typedef struct Sleeper {
    SleepTerms terms;
    bool was_woken;
} Sleeper;

int client_open_pause(const char *name, Error *error) {
    /* Root may wake any user's sandbox, and sbx-launch would give it only its own. */
    if (geteuid() != 0)
        return client_open_snapshot(name, SNAPSHOT_PAUSED, error);

    int fd = open(job_path(PAUSED_NAMES, name, "").text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        return snapshot_missing(name, SNAPSHOT_PAUSED, error);
    if (fd < 0)
        return error_system(error, errno, "cannot open the saved state of %s", name);
    return fd;
}

/* Returns 1 if the sandbox's last pause was its own doing, and 0 if it has no such pause. */
static int find_sleeper(const char *name, Sleeper *ret, Error *error) {
    auto_json json_t *info = NULL;
    Error failure = {0};

    auto_close int snapshot = client_open_pause(name, &failure);
    /* no_space means that the caller's folder of snapshots did not exist, and could not be made. */
    if (str_equal(failure.reason, "no_sandbox") || str_equal(failure.reason, "no_space"))
        return 0;
    if (snapshot < 0) {
        *error = failure;
        return snapshot;
    }
    if (snapshot_read(snapshot, &info, &failure) < 0)
        return 0;
    if (!sleep_terms_of_snapshot(info, &ret->terms))
        return 0;
    ret->was_woken = !snapshot_has_uses_left(info);
    return 1;
}

static bool read_own_slot(const char *name, Slot *ret) {
    if (slot_read(name, ret) < 0)
        return false;
    return geteuid() == 0 || slot_present_owner(ret) == geteuid();
}

static bool has_unit(const char *name) {
    Slot slot;

    return read_own_slot(name, &slot);
}

/* Whether the name has a unit that is not the run that the connection knows. */
static bool has_other_run(const Connection *connection) {
    Slot slot;

    return read_own_slot(connection->name, &slot) && !str_equal(slot.invocation, connection->invocation);
}

int client_open_current_pause(const Connection *connection, bool is_starting) {
    auto_json json_t *info = NULL;
    Error ignored = {0};

    auto_close int pause = client_open_pause(connection->name, &ignored);
    if (pause < 0)
        return pause;
    int r = snapshot_read(pause, &info, &ignored);
    if (r < 0)
        return r;
    if (!snapshot_has_uses_left(info) && !is_starting && !has_other_run(connection))
        return -ESTALE;
    return take_fd(&pause);
}

bool client_find_sleep_terms(const Connection *connection, SleepTerms *ret) {
    Sleeper sleeper;

    if (find_sleeper(connection->name, &sleeper, &(Error){0}) <= 0 || sleeper.was_woken)
        return false;
    *ret = sleeper.terms;
    return true;
}

bool client_is_asleep(const Connection *connection) {
    Sleeper sleeper;

    if (find_sleeper(connection->name, &sleeper, &(Error){0}) <= 0 || !sleeper.terms.wakes)
        return false;
    return !sleeper.was_woken || has_other_run(connection);
}

static int connect_and_stay(Connection *connection, Error *error) {
    auto_json json_t *reply = NULL;

    int r = client_connect(connection, error);
    if (r < 0)
        return r;
    r = client_call(connection, "stay", NULL, CALL_TIMEOUT, &reply, error);
    /* A supervisor that does not know the request never sleeps. */
    if (r == -EREMOTE && str_equal(error->reason, "bad_request")) {
        *error = (Error){0};
        return 0;
    }
    if (r < 0) {
        link_done(&connection->link);
        return r;
    }
    connection->awake_since = json_get_number(reply, "awake_since_usec", 0);
    return 0;
}

static void forget_run(Connection *connection) {
    connection->invocation[0] = '\0';
    connection->paused = false;
    fd_close(&connection->run);
}

static int stays_asleep(const char *name, const Error *cause, Error *error) {
    *error = *cause;
    return error_prefix(error, EREMOTE, "%s could not be woken, and sleeps on with nothing lost", name);
}

/* sbx-launch reports success for a guest that did not come up too, because only the record says why. */
static int check_resumed_run(Connection *resumed, Error *error) {
    auto_json json_t *record = NULL;

    if (!resumed->paused)
        return 0;
    resumed->started_it = true;
    if (client_read_run(resumed, /* ended= */ false, &record, &(Error){0}) < 0)
        return 0;
    Outcome outcome = outcome_from_json(record);
    if (outcome.status == STATUS_RUNNING || str_equal(outcome.why.reason, "paused"))
        return 0;
    return stays_asleep(resumed->name, &outcome.why, error);
}

/* Succeeds too if another request was faster, or has stopped the sandbox. The next look tells which. */
static int resume(const char *name, Error *error) {
    auto_connection Connection resumed = CONNECTION_NONE;
    Error failure = {0};

    snprintf(resumed.name, sizeof resumed.name, "%s", name);
    int r = client_ask(&resumed, &(LaunchRequest){.verb = "resume"}, &failure);
    if (r >= 0)
        return check_resumed_run(&resumed, error);
    if (str_equal(failure.reason, "name_in_use") || str_equal(failure.reason, "no_sandbox"))
        return 0;
    return stays_asleep(name, &failure, error);
}

static bool is_out_of_reach(int code) {
    return code == -ESHUTDOWN || code == -EAGAIN;
}

/* Does what can be done for a sandbox that is out of reach. Returns 1 if it is worth connecting again, and 0
 * if the sandbox does not sleep. */
static int help_to_wake(const Connection *connection, bool *is_sleeper, Error *error) {
    Sleeper sleeper = {0};

    /* While a unit starts or stops, waiting is all there is to do. Many clients may be waiting, so they leave
     * sbx-launch alone. */
    bool had_unit = has_unit(connection->name);
    if (*is_sleeper && had_unit)
        return 1;
    int r = find_sleeper(connection->name, &sleeper, error);
    if (r < 0)
        return r;
    /* A sandbox that another request has woken meanwhile may be replacing its old pause with a new one. */
    if (r == 0 || !sleeper.terms.wakes)
        return (*is_sleeper || !connection->invocation[0]) && has_other_run(connection);

    *is_sleeper = true;
    if (had_unit || has_unit(connection->name))
        return 1;
    /* A power cut has ended the run that was woken from it. */
    if (sleeper.was_woken)
        return 0;
    r = resume(connection->name, error);
    return r < 0 ? r : 1;
}

static int wait_a_moment(usec_t time, Error *error) {
    struct pollfd interrupt = {.fd = client_interrupt_fd(), .events = POLLIN};

    if (poll(&interrupt, 1, (int)(time / MSEC)) > 0)
        return client_interrupted(error);
    return 0;
}

int client_connect_awake(Connection *connection, Error *error) {
    usec_t deadline = now(CLOCK_MONOTONIC) + WAKE_TIMEOUT;
    usec_t interval = POLL_FIRST;
    bool is_sleeper = false;

    while (now(CLOCK_MONOTONIC) < deadline) {
        int reached = connect_and_stay(connection, error);
        if (!is_out_of_reach(reached))
            return reached;

        int r = help_to_wake(connection, &is_sleeper, error);
        if (r <= 0)
            return r < 0 ? r : reached;
        *error = (Error){0};
        forget_run(connection);

        /* Nothing announces that a unit has started or stopped. */
        r = wait_a_moment(interval, error);
        if (r < 0)
            return r;
        interval = MIN(2 * interval, POLL_LONGEST);
    }
    error_set(error, EAGAIN, "%s is still waking or falling asleep; try again in a moment", connection->name);
    return error_reason(error, EAGAIN, "not_ready");
}

static bool execution_has_ended(const char *name, uint32_t id) {
    auto_connection Connection newest = CONNECTION_NONE;
    auto_json json_t *sandbox = NULL, *execution = NULL;
    Error ignored = {0};

    snprintf(newest.name, sizeof newest.name, "%s", name);
    if (client_read_run(&newest, /* ended= */ false, &sandbox, &ignored) < 0)
        return false;
    if (run_read_execution(newest.run, sandbox, id, &execution, &ignored) < 0)
        return false;
    Outcome outcome = outcome_from_json(execution);
    return outcome.status != STATUS_RUNNING && !str_equal(outcome.why.reason, "paused");
}

int client_connect_for_execution(Connection *connection, uint32_t id, Error *error) {
    if (!has_unit(connection->name) && execution_has_ended(connection->name, id))
        return client_gone(error);
    return client_connect_awake(connection, error);
}
