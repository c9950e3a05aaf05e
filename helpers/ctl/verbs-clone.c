/* The verbs that save a running sandbox in order to continue it: pause, resume, rollback and fork. */
#include "verbs-clone.h"

#include "client-fork.h"
#include "client-launch.h"
#include "client-rollback.h"
#include "client-wake.h"
#include "verb-errors.h"
#include "verb-output.h"

static void add_identity(json_t *state, const Connection *connection) {
    json_t *identity = json_pack("{s:s,s:s}", "name", connection->name, "invocation", connection->invocation);
    json_object_update_new(state, identity);
}

/* A sleeper is woken first. Otherwise chance would decide whether the pause has a time limit. */
static int pause_sandbox(Connection *connection, bool disks_only, Error *error) {
    int r = client_connect_awake(connection, error);
    if (r < 0)
        return r;
    return client_save(connection, &(SaveRequest){.kind = SNAPSHOT_PAUSED, .disks_only = disks_only}, NULL,
                       error);
}

static bool is_paused(Connection *connection) {
    if (client_open_run(connection, &(Error){0}) < 0)
        return false;
    return connection->paused;
}

int verb_pause(const Options *options, Connection *connection, Error *error) {
    int r = client_name(connection, options->operands[0], error);
    if (r < 0)
        return r;
    r = pause_sandbox(connection, options->disks_only, error);
    /* Pausing a sandbox that is already paused succeeds. */
    if (r == -ESHUTDOWN && is_paused(connection))
        r = 0;
    if (r < 0)
        return r;

    auto_json json_t *state = json_pack("{s:s}", "state", "paused");
    add_identity(state, connection);
    return print_if_json(options, state);
}

int verb_resume(const Options *options, Connection *connection, Error *error) {
    auto_json json_t *state = NULL;

    int r = client_name(connection, options->operands[0], error);
    if (r < 0)
        return r;
    r = client_resume(connection, error);
    if (r < 0)
        return r;
    if (r != RESUME_DONE)
        return bad_usage(error, "%s is running, and not paused", connection->name);
    r = client_call(connection, "status", NULL, CALL_TIMEOUT, &state, error);
    if (r < 0)
        return r;

    add_identity(state, connection);
    return print_if_json(options, state);
}

int verb_rollback(const Options *options, Connection *connection, Error *error) {
    auto_json json_t *state = NULL;

    int r = client_name(connection, options->operands[0], error);
    if (r < 0)
        return r;
    r = client_rollback(connection, &(Rollback){.snapshot = options->operands[1]}, &state, error);
    if (r < 0)
        return r;

    if (!options->json)
        warn_about_unseeded_processes(state);
    add_identity(state, connection);
    return print_if_json(options, state);
}

static int print_clone_names(const json_t *clones) {
    const json_t *state;
    size_t i;

    json_array_foreach (clones, i, state)
        puts(json_get_text(state, "name", ""));
    /* All clones have the same processes, so one warning is enough. */
    warn_about_unseeded_processes(json_array_get(clones, 0));
    if (fflush(stdout) != 0)
        return EXIT_SBX_FAILED;
    return 0;
}

int verb_fork(const Options *options, Connection *connection, Error *error) {
    auto_json json_t *clones = json_array();
    ForkRequest request = {
        .count = options->count ?: 1,
        .copy_secrets = options->copy_secrets,
        .rewrite = options->settings.of[KEY_REWRITE].text,
        .labels = options->labels,
    };

    int r = client_name(connection, options->operands[0], error);
    if (r < 0)
        return r;
    r = client_connect_awake(connection, error);
    if (r < 0)
        return r;
    r = client_fork(connection, &request, clones, error);
    if (r < 0)
        return r;

    if (options->json)
        return print_json(clones);
    return print_clone_names(clones);
}
