/* Starts clones of a running sandbox. */
#include "fork-source.h"

#include "client-claim.h"
#include "client-launch.h"
#include "client-snapshot.h"
#include "client-wake.h"

#define STATE_NAME_LENGTH 16

int fork_source_save(Connection *parent, const ForkRequest *request, ForkSource *source, Error *error) {
    char name[STATE_NAME_LENGTH + 1];

    int r = text_random(name, sizeof name);
    if (r < 0)
        return error_system(error, r, "cannot generate a name");
    r = client_connect_awake(parent, error);
    if (r < 0)
        return r;
    SaveRequest save = {
        .kind = SNAPSHOT_FORK,
        .name = name,
        .copy_secrets = request->copy_secrets,
        .count = request->count,
    };
    r = client_save(parent, &save, &source->saved_state, error);
    if (r < 0)
        return r;

    r = settings_set(&source->settings, KEY_FROM, name, "--from", error);
    if (r < 0)
        return r;
    if (request->rewrite)
        return settings_set(&source->settings, KEY_REWRITE, request->rewrite, "--rewrite", error);
    return 0;
}

void fork_source_done(ForkSource *source) {
    client_release_fork(&source->saved_state);
    settings_done(&source->settings);
}

int fork_source_start_clone(const ForkSource *source, Connection *clone, json_t **ret_state, Error *error) {
    bool forked = source->saved_state >= 0;

    int r = client_launch(clone, NULL, &source->settings, forked, error);
    if (r < 0)
        return r;
    return client_claim(clone, &(Claim){.settings = &source->settings}, ret_state, error);
}
