/* Starts and stops sandboxes, and reads their records, through sbx-launch. */
#include "client-launch.h"

#include "client-ask.h"
#include "message.h"
#include "paths.h"

/* How long the teardown may take to write its verdict after the supervisor has gone. */
#define VERDICT_TIMEOUT (30 * SECOND)

int client_check_access(Error *error) {
    int r = posix_result(eaccess(SBX_LAUNCH_SOCKET, W_OK));
    if (r == -EACCES)
        return client_launch_unreachable(r, error);
    return 0;
}

int client_ask_room(uint64_t *ret_memory, Error *error) {
    auto_connection Connection unnamed = CONNECTION_NONE;
    auto_json json_t *reply = NULL;

    int r = client_ask(&unnamed, &(LaunchRequest){.verb = "room", .ret_reply = &reply}, error);
    if (r < 0)
        return r;
    *ret_memory = json_get_number(reply, "memory_bytes", 0);
    return 0;
}

int client_launch(Connection *connection, const char *name, const Settings *settings, bool forked,
                  Error *error) {
    int r;

    connection->started_it = false;
    if (name) {
        r = client_name(connection, name, error);
        if (r < 0)
            return r;
    }

    json_t *shape = settings_to_request(settings, SCOPE_SHAPE);
    /* The names must not make a request too long that would fit without them. */
    bool has_room = json_dumpb(shape, NULL, 0, JSON_COMPACT) < DATAGRAM_MAX / 2;
    const json_t *next_attempts = has_room ? connection->next_attempts : NULL;
    LaunchRequest request = {
        .verb = "start",
        .arguments = json_pack("{s:o,s:b,s:s*,s:O*,s:b}", "settings", shape, "fork", forked, "member_prefix",
                               connection->member_prefix, "next_attempts", next_attempts, "avoids_pool",
                               connection->avoids_pool),
        .interruptible = true,
    };
    r = client_ask(connection, &request, error);
    if (r < 0)
        return r;
    connection->started_it = true;
    return client_connect(connection, error);
}

int client_give_up_members(json_t *names, Error *error) {
    auto_connection Connection unnamed = CONNECTION_NONE;
    LaunchRequest request = {.verb = "trim_pool", .arguments = json_pack("{s:O}", "unwanted", names)};

    return client_ask(&unnamed, &request, error);
}

int client_stop(Connection *connection, Error *error) {
    link_done(&connection->link);
    return client_ask(connection, &(LaunchRequest){.verb = "stop"}, error);
}

int client_discard(Connection *connection, DiscardWait wait, Error *error) {
    json_t *arguments = json_pack("{s:b,s:b}", "discard", true, "free_later", wait == DISCARD_UNTIL_ENDED);
    LaunchRequest request = {.verb = "stop", .arguments = arguments};

    link_done(&connection->link);
    return client_ask(connection, &request, error);
}

int client_open_run(Connection *connection, Error *error) {
    if (connection->run >= 0)
        return 0;
    return client_ask(connection, &(LaunchRequest){.verb = "open"}, error);
}

/* Whether the name belongs to a later run by now. */
static bool has_later_run(const Connection *connection) {
    Slot slot;

    if (slot_read(connection->name, &slot) < 0)
        return false;
    if (geteuid() != 0 && slot.owner != geteuid())
        return false;
    return !str_equal(slot.invocation, connection->invocation);
}

static bool has_died(const Outcome *outcome) {
    return str_equal(outcome->why.reason, "vm_died") || str_equal(outcome->why.reason, "host_oom");
}

/* A record says only how its own run ended, which can be out of date for a sandbox that was paused. The
 * sandbox may have been stopped since. Or its newest run may be a failed attempt to resume, which leaves it
 * paused. */
static void correct_for_pause(Connection *connection, json_t **sandbox) {
    Outcome outcome = outcome_from_json(*sandbox);
    bool recorded_as_paused = str_equal(outcome.why.reason, "paused");
    bool died_in_resume = connection->started_it && connection->paused && has_died(&outcome);

    /* connection->paused may date from before the pause, or before the resume used it up. So ask again. */
    if ((recorded_as_paused && !connection->paused) || died_in_resume)
        (void)client_ask(connection, &(LaunchRequest){.verb = "open"}, &(Error){0});

    /* A sandbox that has been resumed has lost nothing, so it must not be called gone. */
    if (recorded_as_paused && !connection->paused && !has_later_run(connection))
        outcome = outcome_vanished("stopped", "it was paused, and has since been stopped or resumed");
    else if (!recorded_as_paused && connection->paused && !connection->started_it &&
             outcome.status != STATUS_RUNNING)
        outcome = outcome_paused(connection->name);
    else if (died_in_resume && connection->paused)
        outcome = outcome_new(STATUS_FAILED, "boot_failed",
                              "Its VM died before the guest ran. It is still paused.");
    *sandbox = outcome_to_json(&outcome, *sandbox);
}

bool client_run_has_slot(const Connection *connection) {
    Slot slot;

    if (slot_read(connection->name, &slot) < 0)
        return false;
    return str_equal(slot.invocation, connection->invocation);
}

int client_read_run(Connection *connection, bool ended, json_t **ret, Error *error) {
    int r = client_open_run(connection, error);
    if (r < 0)
        return r;

    if (ended && client_run_has_slot(connection))
        (void)run_wait_for_verdict(connection->run, VERDICT_TIMEOUT);
    r = run_read(connection->run, ret, error);
    if (r < 0)
        return r;
    correct_for_pause(connection, ret);
    return 0;
}

static Outcome outcome_of_error(const Connection *connection, const Error *error) {
    if (str_equal(error->reason, "paused"))
        return outcome_dropped_by_pause(connection->name);
    return outcome_failed(error);
}

Outcome client_explain(Connection *connection, int code, Error *error) {
    auto_json json_t *sandbox = NULL;

    if (code == -EINTR)
        return outcome_aborted();
    if (code != -ESHUTDOWN || str_equal(error->reason, "paused"))
        return outcome_of_error(connection, error);

    /* Hang up first. The supervisor does not exit while its owning client may still ask for results. */
    link_done(&connection->link);
    *error = (Error){0};
    int r = client_read_run(connection, true, &sandbox, error);
    if (r < 0)
        return outcome_of_error(connection, error);

    if (outcome_from_json(sandbox).status == STATUS_RUNNING)
        return outcome_new(STATUS_FAILED, "not_ready",
                           "%s cannot be reached just now, but has not ended; see sbxctl status.",
                           connection->name);

    Outcome absence = run_absence(sandbox);
    if (!str_equal(absence.why.reason, "paused"))
        return absence;
    if (connection->paused)
        return outcome_dropped_by_pause(connection->name);
    return outcome_new(
        STATUS_FAILED, "not_ready",
        "This request was dropped, because %s was paused and resumed meanwhile. Make it again.",
        connection->name);
}
