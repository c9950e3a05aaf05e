/* Starts a sandbox from the command line's options. */
#include "start-sandbox.h"

#include "client-claim.h"
#include "client-image.h"
#include "client-launch.h"
#include "file.h"
#include "verb-errors.h"
#include "verb-output.h"

int start_check_workspace(const Options *options, Error *error) {
    if (!options->workspace)
        return 0;
    if (options->settings.of[KEY_FROM].text)
        return bad_usage(error,
                         "a snapshot has its workspace already; leave out --workspace, and use sbxctl cp");

    auto_closedir DIR *folder = dir_stream(AT_FDCWD, options->workspace);
    if (!folder)
        return verb_error(error, EINVAL, "bad_workspace",
                          "--workspace %s: %s; name a folder that you can read", options->workspace,
                          strerror(errno));
    return 0;
}

int launch_sandbox(const Options *options, const char *name, Connection *connection, Error *error) {
    int r = start_check_workspace(options, error);
    if (r < 0)
        return r;
    if (options->workspace)
        return client_launch_for_workspace(connection, name, &options->settings, error);
    return client_launch(connection, name, &options->settings, /* forked= */ false, error);
}

static int claim_sandbox(const Options *options, bool for_one_command, Connection *connection, Error *error) {
    auto_json json_t *state = NULL;
    Claim claim = {
        .settings = &options->settings,
        .environment = options->environment,
        .labels = options->labels,
        .workspace = options->workspace,
        .for_one_command = for_one_command,
        .wants_results = options->results != NULL,
        .has_secrets = options->secrets != NULL,
    };

    int r = client_claim(connection, &claim, &state, error);
    if (r < 0)
        return r;

    if (!options->json)
        warn_about_unseeded_processes(state);
    return 0;
}

int claim_held_sandbox(const Options *options, Connection *connection, Error *error) {
    return claim_sandbox(options, /* for_one_command= */ false, connection, error);
}

int start_sandbox_for_one_command(const Options *options, Connection *connection, Error *error) {
    int r = launch_sandbox(options, options->name, connection, error);
    if (r < 0)
        return r;
    return claim_sandbox(options, /* for_one_command= */ true, connection, error);
}

int start_held_sandbox(const Options *options, const char *name, Connection *connection, Error *error) {
    int r = launch_sandbox(options, name, connection, error);
    if (r < 0)
        return r;
    return claim_held_sandbox(options, connection, error);
}

void stop_started_sandbox(Connection *connection) {
    /* The invocation is known once sbx-launch has started the unit. Without it, the name could be that of
     * another sandbox, which must not be stopped. */
    if (connection->invocation[0] != '\0')
        (void)client_stop(connection, &(Error){0});
}
