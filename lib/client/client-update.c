/* Updates a sandbox in three steps: the supervisor checks its part, sbx-launch changes the network, and the
 * supervisor makes its part. The last step waits for any save. So if a pause has stored the old network
 * meanwhile, this step finds the sandbox gone, and the update does not succeed. */
#include "client-update.h"

#include "client-ask.h"
#include "client-wake.h"
#include "network-change.h"
#include "paths.h"

/* A sandbox that falls asleep between two steps is woken again, this many times at most. */
#define TRIES_MAX 3

static json_t *time_to_json(const usec_t *time) {
    if (!time)
        return NULL;
    return json_integer(*time > INT64_MAX ? -1 : (json_int_t)*time);
}

static int ask_supervisor(Connection *connection, const Update *update, const char *step, json_t **ret_state,
                          Error *error) {
    /* clang-format off */
    json_t *arguments = json_pack("{s:o*,s:o*,s:O*,s:O*,s:b,s:b}",
        "ttl_usec", time_to_json(update->ttl),
        "idle_usec", time_to_json(update->idle),
        "labels", update->labels,
        "remove_labels", update->removed_labels,
        "replace_labels", update->replaces_labels,
        step, update->network != NULL);
    /* clang-format on */
    if (!arguments)
        return error_oom(error);
    return client_call(connection, "update", arguments, CALL_TIMEOUT, ret_state, error);
}

/* A supervisor that takes updates has labels in its status. */
static int check_supervisor(Connection *connection, Error *error) {
    auto_json json_t *status = NULL;

    int r = client_call(connection, "status", NULL, CALL_TIMEOUT, &status, error);
    if (r < 0 || json_object_get(status, "labels"))
        return r;
    error_set(error, EREMOTE, "%s was started by an older sbx; pause and resume it, and try again",
              connection->name);
    return error_reason(error, EREMOTE, "old_agent");
}

int client_read_network(const Connection *connection, json_t **ret, Error *error) {
    auto_json json_t *machine = NULL;

    if (job_read_file(connection->name, JOB_MACHINE, &machine) < 0)
        return client_gone(error);
    *ret = json_incref(json_object_get(machine, "settings"));
    return 0;
}

/* A unit that is stopping for a pause cannot be reloaded, which sbx-launch takes for a failure. */
static bool was_paused_meanwhile(Connection *connection) {
    if (client_ask(connection, &(LaunchRequest){.verb = "open"}, &(Error){0}) < 0)
        return false;
    return connection->paused;
}

static int change_network(Connection *connection, const json_t *change, Error *error) {
    ON_EXIT(settings_done) Settings wanted = {0};
    auto_json json_t *current = NULL;

    /* For a sandbox with no device there is nothing to do: the change is either refused, or true already. */
    int r = client_read_network(connection, &current, error);
    if (r < 0)
        return r;
    if (str_equal(json_get_text(current, key_name(KEY_NETWORK), ""), "none"))
        return network_change_apply(current, change, &wanted, error);

    LaunchRequest request = {.verb = "network", .arguments = json_pack("{s:O}", "settings", change)};
    if (!request.arguments)
        return error_oom(error);
    r = client_ask(connection, &request, error);
    if (r == -EREMOTE && str_equal(error->message, "unknown request")) {
        *error = (Error){0};
        error_set(error, r, "sbx-launch.service is from before an upgrade; restart it, and try again");
        return error_reason(error, r, "old_agent");
    }
    if (r == -EREMOTE && was_paused_meanwhile(connection)) {
        *error = (Error){0};
        return client_gone(error);
    }
    return r;
}

static int try_to_update(Connection *connection, const Update *update, json_t **ret_state, Error *error) {
    int r = check_supervisor(connection, error);
    if (r < 0)
        return r;
    if (update->network) {
        r = ask_supervisor(connection, update, "check_only", NULL, error);
        if (r < 0)
            return r;
        r = change_network(connection, update->network, error);
        if (r < 0)
            return r;
    }
    return ask_supervisor(connection, update, "network_changed", ret_state, error);
}

int client_update(Connection *connection, const Update *update, json_t **ret_state, Error *error) {
    for (unsigned tries = 1;; tries++) {
        int r = client_connect_awake(connection, error);
        if (r < 0)
            return r;
        r = try_to_update(connection, update, ret_state, error);
        if (r != -ESHUTDOWN || tries == TRIES_MAX)
            return r;
        *error = (Error){0};
    }
}
