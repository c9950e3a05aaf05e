/* Decides when the sandbox pauses itself, and keeps it awake for the clients that have asked for that.
 *
 * A supervisor can neither store a pause nor count a quota. So it connects to sbx-sleep, which then pauses
 * the sandbox as any client would. If that fails, the sandbox is overdue: it runs on, neither TTL= nor Idle=
 * ends it, and it tries again until MaxPauseDelay= has passed. */
#include "sleep.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "control-requests.h"
#include "execution-record.h"
#include "expiry.h"
#include "format.h"
#include "guest-ports.h"
#include "journal.h"
#include "lifecycle.h"
#include "main-command.h"
#include "owning-client.h"
#include "paths.h"
#include "sandbox-spec.h"
#include "save-disks.h"
#include "sleep-terms.h"
#include "status-line.h"
#include "unix-socket.h"

/* How long a request that is under way may delay the pause at the end of the TTL. */
#define REQUEST_GRACE (30 * SECOND)
/* How long a resumed sandbox waits for the client that woke it, however short its limits are. */
#define WAKER_GRACE (5 * SECOND)
/* How long sbx-sleep has to ask for the save. It serves a limited number of sandboxes at a time. */
#define SERVICE_TIMEOUT (10 * MINUTE)
/* Each attempt may stop the guest and write all of its memory, so attempts get rarer. */
#define RETRY_FIRST (5 * SECOND)
#define RETRY_LONGEST (30 * MINUTE)

/* One attempt to fall asleep. It lasts as long as the connection to sbx-sleep. */
typedef struct Attempt {
    Client *service;
    usec_t deadline;
    bool has_begun_save;
    bool is_settled; /* It was called off, or its failure has been noted. */
} Attempt;

typedef struct Sleep {
    Attempt attempt;
    bool is_due;
    usec_t not_before;
    unsigned port_count; /* How many connections to ports were open after the last event. */
    usec_t last_port_opened;
    usec_t awake_since; /* On CLOCK_REALTIME. It is 0 for a sandbox that has run since its start. */

    usec_t overdue_since; /* It is 0 unless an attempt has failed since the last `stay`. */
    usec_t retry_delay;
    Error problem;
} Sleep;

static Sleep state;

static bool is_set_to_pause(Key action) {
    if (sandbox_is_template() || !sleep_action_pauses(setting_text(action)))
        return false;
    if (!sandbox_is_for_one_command())
        return true;
    /* A job's command may be a server that is meant to sleep, or work that would then never finish. Only the
     * job file can know which. A setting from a snapshot has an option for its origin. */
    const Setting *setting = &sandbox_spec()->settings.of[action];
    bool is_from_job_file = setting->asked && setting->origin && setting->origin[0] == '/';
    return is_from_job_file && !owning_client_wants_results();
}

static bool pauses_at(Key action) {
    if (lifecycle_state() != STATE_RUNNING)
        return false;
    if (sandbox_is_for_one_command() && (!main_command_has_started() || main_command_has_ended()))
        return false;
    return is_set_to_pause(action);
}

bool sleep_overlooks(const Channel *channel) {
    return channel->execution && execution_is_main(channel->execution) && pauses_at(KEY_ON_IDLE);
}

static bool requests_wake(void) {
    return str_equal(setting_text(KEY_WAKE), "auto");
}

bool sleep_replaces_ending(Key action) {
    /* Neither limit applies to a sleeper, so neither applies to a sandbox that ought to be asleep. */
    return pauses_at(action) || state.is_due || state.attempt.service || state.overdue_since > 0;
}

bool sleep_is_saving(void) {
    return state.attempt.has_begun_save && save_is_in_progress();
}

const char *sleep_problem(void) {
    return state.problem.message[0] ? state.problem.message : NULL;
}

void sleep_describe(json_t *sandbox) {
    /* clang-format off */
    json_object_update_new(sandbox, json_pack("{s:s,s:s,s:s,s:I,s:s*}",
        "on_idle", is_set_to_pause(KEY_ON_IDLE) ? setting_text(KEY_ON_IDLE) : "stop",
        "on_ttl", is_set_to_pause(KEY_ON_TTL) ? setting_text(KEY_ON_TTL) : "stop",
        "wake", setting_text(KEY_WAKE),
        "sleep_ttl_usec", (json_int_t)setting_number(KEY_SLEEP_TTL),
        "sleep_problem", sleep_problem()));
    /* clang-format on */
}

int sleep_check_requested(const json_t *settings, Error *error) {
    static const Key actions[] = {KEY_ON_IDLE, KEY_ON_TTL};

    if (!sandbox_is_for_one_command())
        return 0;
    for (size_t i = 0; i < COUNT_OF(actions); i++) {
        if (!sleep_action_pauses(json_get_text(settings, key_name(actions[i]), "")))
            continue;
        error_set(error, EINVAL,
                  "a sandbox that was started for one command cannot be paused; one from sbxctl create can");
        return settings_blame(&sandbox_spec()->settings, actions[i], EINVAL, error);
    }
    return 0;
}

/* When it is due */

static usec_t due_for_idleness(void) {
    if (!pauses_at(KEY_ON_IDLE))
        return FOREVER;
    /* A client between two requests has no channel yet that would show it to be active. */
    CLIENT_EACH (client)
        if (client->stays_since > 0 && (client->task == CLIENT_IDLE || client->task == CLIENT_DEFERRED))
            return FOREVER;
    return expiry_idle_deadline();
}

/* When the newest request or connection to a port that is still under way began, or 0. */
static usec_t newest_work(void) {
    usec_t newest = guest_ports_count() > 0 ? state.last_port_opened : 0;

    CLIENT_EACH (client)
        newest = MAX(newest, client->stays_since);
    return newest;
}

static usec_t due_for_ttl(void) {
    if (!pauses_at(KEY_ON_TTL))
        return FOREVER;

    usec_t deadline = expiry_ttl_deadline(), newest = newest_work();
    if (newest == 0)
        return deadline;
    usec_t grace_ends = MIN(newest, deadline) + REQUEST_GRACE;
    return MAX(deadline, grace_ends);
}

static bool ttl_has_run_out(usec_t current) {
    return pauses_at(KEY_ON_TTL) && current >= expiry_ttl_deadline();
}

/* Clients */

void sleep_on_started(usec_t current) {
    if (sandbox_spec()->start_kind != START_PAUSED)
        return;
    state.awake_since = now(CLOCK_REALTIME);
    state.not_before = current + WAKER_GRACE;
}

/* A request has met a sandbox that ought to be asleep. It gets what a wake would have given it. */
static void wake_without_having_slept(usec_t current) {
    expiry_renew(current);
    state.awake_since = now(CLOCK_REALTIME);
    state.overdue_since = 0;
}

static bool is_being_resumed(void) {
    return sandbox_spec()->start_kind == START_PAUSED && !lifecycle_was_claimed();
}

int sleep_handle_stay(Client *client, const json_t *request, Error *error) {
    usec_t current = now(CLOCK_MONOTONIC);

    /* Other endings leave it to the client's next request to find out what it can still have. */
    if (lifecycle_is_ending() && (is_being_resumed() || save_pause_is_stored()))
        return request_refuse(error, "ended", "the sandbox has ended");
    if (is_being_resumed() || (sleep_is_saving() && !lifecycle_is_ending()))
        return REQUEST_NOT_YET;

    if (state.overdue_since > 0 || (requests_wake() && ttl_has_run_out(current)))
        wake_without_having_slept(current);
    state.not_before = 0;
    state.retry_delay = 0;
    control_note_stay(client, current);
    control_reply(client, json_pack("{s:I}", "awake_since_usec", (json_int_t)state.awake_since));
    return 0;
}

/* Attempts */

static void note_failure(const char *cause) {
    usec_t current = now(CLOCK_MONOTONIC);

    state.attempt.is_settled = true;
    if (state.overdue_since == 0)
        state.overdue_since = current;
    state.retry_delay = MIN(MAX(2 * state.retry_delay, RETRY_FIRST), RETRY_LONGEST);
    state.not_before = current + state.retry_delay;
    error_set(&state.problem, EIO, "%.600s", cause);
    status_line_invalidate();
    journal_log(EVENT_SLEEP_FAILED, LOG_WARNING, NULL,
                "The sandbox could not pause itself, so it runs on and will try again: %s",
                state.problem.message);
}

static void begin_attempt(usec_t current) {
    Error error = {0};

    state.attempt = (Attempt){.deadline = current + SERVICE_TIMEOUT};
    /* The socket is in the supervisor's current folder. With no timeout, this never blocks. */
    int r = socket_connect(SLEEP_SOCKET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (r >= 0)
        r = control_add_client(r, &state.attempt.service);
    if (r >= 0)
        return;
    error_system(&error, r, "cannot reach sbx-sleep.socket");
    note_failure(error.message);
}

static void remove_marks(void) {
    (void)unlinkat(sandbox_files()->saves, MARK_SLEEP, 0);
    (void)unlinkat(sandbox_files()->saves, MARK_WAKES, 0);
}

static int make_marks(void) {
    off_t seconds = (off_t)howmany(setting_number(KEY_SLEEP_TTL), SECOND);

    auto_close int fd = openat(sandbox_files()->saves, MARK_SLEEP, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    if (fd < 0)
        return -errno;
    if (ftruncate(fd, seconds) < 0)
        return -errno;
    return requests_wake() ? save_make_mark(MARK_WAKES) : 0;
}

static void log_falling_asleep(Key action) {
    Fields fields = {0};

    fields_add(&fields, "SBX_REASON", action == KEY_ON_TTL ? "ttl" : "idle");
    if (action == KEY_ON_TTL)
        journal_log(EVENT_SLEEP, LOG_INFO, &fields, "Pausing, because the time to live has run out.");
    else
        journal_log(EVENT_SLEEP, LOG_INFO, &fields, "Pausing, after being idle for %s.",
                    format_time(setting_number(KEY_IDLE)).text);
}

static int begin_save(Client *service, const json_t *request, Error *error) {
    usec_t current = now(CLOCK_MONOTONIC);
    Key action = current >= due_for_ttl() ? KEY_ON_TTL : KEY_ON_IDLE;

    /* A request may have come since the attempt began. */
    bool is_still_due = action == KEY_ON_TTL || current >= due_for_idleness();
    if (!is_still_due || state.attempt.has_begun_save || state.attempt.is_settled) {
        state.attempt.is_settled = true;
        return request_refuse(error, "not_due", "the sandbox is in use again");
    }
    SaveOrder order = {.kind = SNAPSHOT_PAUSED,
                       .disks_only = sleep_action_drops_memory(setting_text(action)),
                       .keeps_changes = json_get_flag(request, "keeps_changes")};
    if (!save_disks_prepare(service, &order))
        return REQUEST_NOT_YET;

    int r = make_marks();
    if (r < 0) {
        error_system(error, r, "cannot write to " SBX_STATE_DIR);
        return r == -ENOSPC || r == -EDQUOT ? error_reason(error, r, "no_space") : r;
    }
    r = save_begin(service, order, error);
    if (r < 0)
        return r;
    state.attempt.has_begun_save = true;
    /* The save has deadlines of its own. */
    state.attempt.deadline = FOREVER;
    control_set_task(service, CLIENT_SAVING, NULL);
    log_falling_asleep(action);
    return 0;
}

bool sleep_client_is_service(const Client *client) {
    return client == state.attempt.service;
}

/* sbx-sleep is not the sandbox's owner, and so must not be able to run a command or to read a file. */
int sleep_serve_service(Client *client, const json_t *request, Error *error) {
    const char *verb = json_get_text(request, "request", "");

    if (str_equal(verb, "save"))
        return begin_save(client, request, error);
    if (!str_equal(verb, "not-stored"))
        return request_refuse(error, "bad_request", "sbx-sleep may only pause the sandbox");
    if (!state.attempt.is_settled)
        note_failure(json_get_text(request, "message", "sbx-sleep gave no reason"));
    control_reply(client, json_object());
    return 0;
}

void sleep_forget_client(const Client *client) {
    if (!sleep_client_is_service(client))
        return;
    if (!state.attempt.is_settled && !lifecycle_is_ending() && !save_pause_is_stored())
        note_failure("sbx-sleep.service went away before it had stored the sandbox");
    remove_marks();
    state.attempt = (Attempt){0};
}

static usec_t settle_attempt(usec_t current) {
    if (current < state.attempt.deadline)
        return state.attempt.deadline;
    if (!state.attempt.is_settled)
        note_failure("sbx-sleep.service did not answer");
    control_drop_client(state.attempt.service);
    return FOREVER;
}

/* Returns when an overdue sandbox is given up. It never outlives the sleep that it was denied. */
static usec_t settle_overdue(usec_t current) {
    usec_t longest = MIN(setting_number(KEY_MAX_PAUSE_DELAY), setting_number(KEY_SLEEP_TTL));
    char cause[768];

    if (state.overdue_since == 0 || save_is_in_progress())
        return FOREVER;
    usec_t deadline = usec_add(state.overdue_since, longest);
    if (current < deadline)
        return deadline;
    snprintf(cause, sizeof cause, "it was due to pause, and for %s that failed (%.600s)",
             format_time(longest).text, state.problem.message);
    lifecycle_end(outcome_vanished("pause_failed", cause));
    return FOREVER;
}

static usec_t settle_due(usec_t current) {
    usec_t for_ttl = due_for_ttl(), for_idleness = due_for_idleness();
    usec_t due = MIN(for_ttl, for_idleness);

    state.is_due = current >= due || ttl_has_run_out(current);
    if (state.attempt.service)
        return settle_attempt(current);
    due = MAX(due, state.not_before);
    if (current < due)
        return due;
    begin_attempt(current);
    return state.attempt.service ? state.attempt.deadline : state.not_before;
}

usec_t sleep_settle(usec_t current) {
    if (lifecycle_state() != STATE_RUNNING)
        return FOREVER;

    if (guest_ports_count() > state.port_count)
        state.last_port_opened = current;
    state.port_count = guest_ports_count();

    usec_t next = settle_due(current);
    usec_t given_up = settle_overdue(current);
    return MIN(next, given_up);
}

void sleep_done(void) {
    state = (Sleep){0};
}
