#include "client-fork.h"

#include "client-claim.h"
#include "client-launch.h"
#include "client-parallel.h"

#define STATE_NAME_LENGTH 16

typedef struct Fork {
    const ForkRequest *request;
    const ForkSource *source;
} Fork;

int fork_source_save(Connection *parent, const ForkRequest *request, ForkSource *source, Error *error) {
    char random_name[STATE_NAME_LENGTH + 1];

    int r = text_random(random_name, sizeof random_name);
    if (r < 0)
        return error_system(error, r, "cannot generate a name");
    SaveRequest save = {
        .kind = SNAPSHOT_FORK,
        .name = request->state_name ?: random_name,
        .copy_secrets = request->copy_secrets,
        .count = request->count,
    };
    r = client_save_with(request->saver, parent, &save, &source->saved_state, error);
    if (r < 0)
        return r;

    source->labels = request->labels;
    r = settings_set(&source->settings, KEY_FROM, save.name, "the fork", error);
    if (r < 0)
        return r;
    if (request->rewrite)
        return settings_set(&source->settings, KEY_REWRITE, request->rewrite, "the fork", error);
    return 0;
}

void fork_source_done(ForkSource *source) {
    client_release_fork(&source->saved_state);
    settings_done(&source->settings);
}

int fork_source_start_clone(const ForkSource *source, Connection *clone, json_t **ret_state, Error *error) {
    bool forked = source->saved_state >= 0;

    clone->avoids_pool = true;
    int r = client_launch(clone, NULL, &source->settings, forked, error);
    if (r < 0)
        return r;
    return client_claim(clone, &(Claim){.settings = &source->settings, .labels = source->labels}, ret_state,
                        error);
}

/* This runs in a child process of parallel_run(). */
static json_t *start_clone(uint64_t index, void *userdata) {
    const Fork *fork = userdata;
    auto_connection Connection clone = CONNECTION_NONE;
    json_t *state = NULL;
    Error error = {0};
    int r = 0;

    if (fork->request->names)
        r = client_name(&clone, fork->request->names[index], &error);
    if (r >= 0)
        r = fork_source_start_clone(fork->source, &clone, &state, &error);
    if (r < 0)
        return parallel_failure(&clone, r, &error);
    json_object_update_new(state, json_pack("{s:s,s:s}", "name", clone.name, "invocation", clone.invocation));
    return state;
}

static void stop_clones(const json_t *clones) {
    const json_t *state;
    size_t i;

    json_array_foreach (clones, i, state) {
        auto_connection Connection clone = CONNECTION_NONE;

        snprintf(clone.invocation, sizeof clone.invocation, "%s", json_get_text(state, "invocation", ""));
        if (client_name(&clone, json_get_text(state, "name", ""), &(Error){0}) < 0)
            continue;
        (void)client_stop(&clone, &(Error){0});
    }
}

int client_fork(Connection *parent, const ForkRequest *request, json_t *clones, Error *error) {
    ON_EXIT(fork_source_done) ForkSource source = FORK_SOURCE_NONE;

    int r = fork_source_save(parent, request, &source, error);
    if (r < 0)
        return r;
    r = parallel_run(request->count, start_clone, &(Fork){request, &source}, clones, error);
    /* Otherwise the caller would own sandboxes whose names it never got. */
    if (r < 0)
        stop_clones(clones);
    return r;
}
