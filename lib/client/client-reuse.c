/* Finds one of the caller's sandboxes by its name, or has it started.
 *
 * There is no lock here. sbx-launch lets only one start have a name, and the callers that lose wait for the
 * winner's sandbox. If that fails to start, one of them takes over. */
#include "client-reuse.h"

#include <poll.h>

#include "client-snapshot.h"
#include "paths.h"

/* This is the unit's TimeoutStartSec=. */
#define OTHER_START_TIMEOUT (30 * MINUTE)
/* How long a name may be refused although it has no unit. That is the time from another caller's request
 * until systemd acts on it. After this, the name is taken to be that of another user's paused sandbox. */
#define UNEXPLAINED_REFUSAL_TIMEOUT (5 * SECOND)
#define POLL_FIRST (20 * MSEC)
#define POLL_LONGEST (250 * MSEC)

typedef enum Presence {
    PRESENCE_NONE,
    PRESENCE_CHANGING, /* Its unit is starting or stopping. */
    PRESENCE_READY,
} Presence;

static bool has_unit(const char *name) {
    return access(job_path(SBX_JOBS_DIR, name, "").text, F_OK) == 0;
}

static int look_at_unit(Connection *connection, Error *error) {
    auto_json json_t *status = json_object();
    Slot slot;

    if (slot_read(connection->name, &slot) < 0)
        return PRESENCE_CHANGING;
    if (slot.owner != geteuid() || !slot_is_sandbox(&slot)) {
        error_set(error, EEXIST, "another user has a sandbox named %s; choose another name",
                  connection->name);
        return error_reason(error, EEXIST, "name_in_use");
    }
    if (client_add_state(connection, status) == -EINTR)
        return client_interrupted(error);
    return str_equal(json_get_text(status, "state", ""), "running") ? PRESENCE_READY : PRESENCE_CHANGING;
}

/* Returns a Presence. */
static int look(Connection *connection, Error *error) {
    auto_json json_t *info = NULL;
    Error failure = {0};

    if (has_unit(connection->name))
        return look_at_unit(connection, error);
    auto_close int paused = client_open_snapshot(connection->name, SNAPSHOT_PAUSED, &failure);
    if (paused < 0 || snapshot_read(paused, &info, &failure) < 0 || !snapshot_has_uses_left(info))
        return PRESENCE_NONE;
    connection->paused = true;
    return PRESENCE_READY;
}

static int start_over(Connection *connection, const char *name, Error *error) {
    connection_done(connection);
    *connection = CONNECTION_NONE;
    *error = (Error){0};
    return client_name(connection, name, error);
}

int client_get_or_create(Connection *connection, const char *name, SandboxStarter start, const void *userdata,
                         Error *error) {
    struct pollfd interrupt = {.fd = client_interrupt_fd(), .events = POLLIN};
    usec_t deadline = now(CLOCK_MONOTONIC) + OTHER_START_TIMEOUT, refusal_deadline = FOREVER;

    for (usec_t interval = POLL_FIRST; now(CLOCK_MONOTONIC) < deadline;
         interval = MIN(2 * interval, POLL_LONGEST)) {
        int r = start_over(connection, name, error);
        if (r < 0)
            return r;
        int presence = look(connection, error);
        if (presence < 0)
            return presence;
        if (presence == PRESENCE_READY)
            return 1;

        if (presence == PRESENCE_CHANGING)
            refusal_deadline = FOREVER;
        else {
            bool is_last_try = now(CLOCK_MONOTONIC) > refusal_deadline;
            r = start(name, connection, userdata, error);
            if (r >= 0)
                return 0;
            if (!str_equal(error->reason, "name_in_use") || (is_last_try && !has_unit(name)))
                return r;
            refusal_deadline = MIN(refusal_deadline, now(CLOCK_MONOTONIC) + UNEXPLAINED_REFUSAL_TIMEOUT);
        }
        if (poll(&interrupt, 1, (int)(interval / MSEC)) > 0)
            return client_interrupted(error);
    }
    *error = (Error){0};
    error_set(error, EAGAIN, "%s is still being started or stopped by another request", name);
    return error_reason(error, EAGAIN, "not_ready");
}
