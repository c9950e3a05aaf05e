/* Each clone is stopped as soon as it has reported, and each parent as soon as it is saved. So the host needs
 * room for only a few sandboxes at a time. */
#include "clone-draw.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include "client-claim.h"
#include "client-fork.h"
#include "client-launch.h"
#include "client-parallel.h"
#include "clone-probe.h"

#define MARK_LENGTH 8
/* The pool learns of a shape from starts that it cannot serve. Each further attempt waits a step longer. */
#define POOL_ATTEMPTS 16
#define POOL_STEP_MSEC 300

/* Where the next clones come from. */
typedef struct Origin {
    const DrawPlan *plan;
    ForkSource source;
    /* These are empty for a template. */
    char parent[NAME_LENGTH_MAX + 1];
    char marks[FORK_COUNT_MAX * MARK_LENGTH + 1];
    /* The pool serves no fork, so with the pool each parent is saved as this snapshot. */
    char snapshot[sizeof "audit-" + MARK_LENGTH];
} Origin;

static void release_save(Origin *origin) {
    if (origin->snapshot[0] != '\0')
        (void)client_remove_snapshot(origin->snapshot, &(Error){0});
    origin->snapshot[0] = '\0';
    fork_source_done(&origin->source);
    origin->source = FORK_SOURCE_NONE;
}

/* Root makes the folder of a run's record when the unit starts. The times inside it are those of the
 * hand-over. */
static bool was_started_before(const Connection *clone, usec_t moment) {
    struct statx folder;

    if (statx(clone->run, "", AT_EMPTY_PATH, STATX_BTIME, &folder) < 0 || !(folder.stx_mask & STATX_BTIME))
        return false;
    return (usec_t)folder.stx_btime.tv_sec * SECOND + folder.stx_btime.tv_nsec / 1000 < moment;
}

static int start_from_pool(const Settings *settings, Connection *clone, json_t **ret_state, Error *error) {
    for (int attempt = 0; attempt < POOL_ATTEMPTS; attempt++) {
        struct pollfd interrupt = {.fd = client_interrupt_fd(), .events = POLLIN};

        if (poll(&interrupt, 1, attempt * POOL_STEP_MSEC) > 0)
            return error_set(error, EINTR, "interrupted");
        /* File systems take their times from this clock, which lags behind the exact one. */
        usec_t asked = now(CLOCK_REALTIME_COARSE);
        int r = client_launch(clone, NULL, settings, /* forked= */ false, error);
        if (r < 0)
            return r;
        r = client_open_run(clone, error);
        if (r < 0)
            return r;
        if (was_started_before(clone, asked))
            return client_claim(clone, &(Claim){.settings = settings}, ret_state, error);

        r = client_stop(clone, error);
        if (r < 0)
            return r;
        connection_done(clone);
        *clone = CONNECTION_NONE;
    }
    return error_set(error, EAGAIN, "the pool served none of %d starts in a row; see Pool= in sbx.conf(5)",
                     POOL_ATTEMPTS);
}

static bool is_from_chain(const Origin *origin, const json_t *state, const json_t *report) {
    const char *parent = origin->snapshot[0] != '\0' ? origin->snapshot : origin->parent;

    return str_equal(json_get_text(state, "parent", ""), parent) && probe_has_marks(report, origin->marks);
}

static int start_and_probe(const Origin *origin, Connection *clone, json_t **ret_rows, Error *error) {
    const DrawPlan *plan = origin->plan;
    auto_json json_t *state = NULL, *report = NULL;
    int r;

    if (plan->pooled)
        r = start_from_pool(&origin->source.settings, clone, &state, error);
    else
        r = fork_source_start_clone(&origin->source, clone, &state, error);
    if (r < 0)
        return r;
    r = probe_clone(clone, state, plan->forked, &report, error);
    if (r < 0)
        return r;

    if (plan->forked && plan->generations > 1)
        probe_add_origin(report, "it has the mark of each ancestor", is_from_chain(origin, state, report));
    if (plan->pooled)
        probe_add_origin(report, "it ran before it was asked for", true);
    *ret_rows = json_incref(json_object_get(report, "rows"));
    return client_stop(clone, error);
}

/* This runs in a child process of parallel_run(). */
static json_t *probe_one_clone(uint64_t index, void *userdata) {
    auto_connection Connection clone = CONNECTION_NONE;
    auto_json json_t *rows = NULL;
    Error error = {0};

    int r = start_and_probe(userdata, &clone, &rows, &error);
    if (r < 0)
        return parallel_failure(&clone, r, &error);
    return json_pack("{s:O}", "rows", rows);
}

static const char *rewrite_setting(const DrawPlan *plan) {
    return plan->rewritten ? "all" : "none";
}

static int set_up_new_sandboxes(const DrawPlan *plan, Settings *settings, Error *error) {
    int r = settings_set(settings, KEY_IMAGE, plan->image, "--image", error);
    if (r < 0)
        return r;
    r = settings_set(settings, KEY_USER, "root", "--user", error);
    if (r < 0)
        return r;
    r = settings_set(settings, KEY_COLD, "no", "--cold", error);
    if (r < 0)
        return r;

    /* For a fork, the new sandbox is the parent. The plan's rewrite applies only to its clones. */
    if (plan->forked)
        return 0;
    return settings_set(settings, KEY_REWRITE, rewrite_setting(plan), "--rewrite", error);
}

static int save_as_snapshot(Origin *origin, Connection *parent, const char *mark, Error *error) {
    char name[sizeof origin->snapshot];

    snprintf(name, sizeof name, "audit-%s", mark);
    int r = client_save(parent, &(SaveRequest){.kind = SNAPSHOT_NAMED, .name = name}, NULL, error);
    if (r < 0)
        return r;
    memcpy(origin->snapshot, name, sizeof name);
    return settings_set(&origin->source.settings, KEY_FROM, name, "the audit", error);
}

/* Starts a clone of the origin, and makes a save of that clone the origin. */
static int add_generation(Origin *origin, Connection *parent, uint64_t uses, Error *error) {
    char mark[MARK_LENGTH + 1];

    int r = text_random(mark, sizeof mark);
    if (r < 0)
        return error_system(error, r, "cannot generate a mark");
    r = fork_source_start_clone(&origin->source, parent, NULL, error);
    if (r < 0)
        return r;
    release_save(origin);

    if (origin->marks[0] == '\0') {
        r = probe_prepare_first_parent(parent, origin->plan->fork_delay_seconds, error);
        if (r < 0)
            return r;
    }
    r = probe_prepare_save(parent, mark, error);
    if (r < 0)
        return r;
    memcpy(origin->marks + strlen(origin->marks), mark, sizeof mark);
    memcpy(origin->parent, parent->name, sizeof origin->parent);

    if (origin->plan->pooled)
        return save_as_snapshot(origin, parent, mark, error);
    ForkRequest request = {.count = uses, .rewrite = rewrite_setting(origin->plan)};
    return fork_source_save(parent, &request, &origin->source, error);
}

/* Clones of different saves differ even without the rewrite, so the control takes all from the last one. */
static uint64_t drawn_up_to(const DrawPlan *plan, uint64_t generation) {
    if (!plan->rewritten && generation < plan->generations)
        return 0;
    return plan->count * generation / plan->generations;
}

static int draw_generation(Origin *origin, uint64_t generation, json_t *reports, Error *error) {
    auto_connection Connection parent = CONNECTION_NONE;
    const DrawPlan *plan = origin->plan;
    uint64_t count = drawn_up_to(plan, generation) - drawn_up_to(plan, generation - 1);
    uint64_t next_parents = generation < plan->generations ? 1 : 0;

    int r = add_generation(origin, &parent, count + next_parents, error);
    if (r < 0) {
        /* This stops the parent, and explains the failure in the same way as for a clone. */
        auto_json json_t *failure = parallel_failure(&parent, r, error);
        return message_to_error(failure, error);
    }
    r = client_stop(&parent, error);
    if (r < 0)
        return r;
    return parallel_run(count, probe_one_clone, origin, reports, error);
}

int draw_clones(const DrawPlan *plan, json_t *reports, Error *error) {
    ON_EXIT(release_save) Origin origin = {.plan = plan, .source = FORK_SOURCE_NONE};

    int r = set_up_new_sandboxes(plan, &origin.source.settings, error);
    if (r < 0)
        return r;
    if (!plan->forked)
        return parallel_run(plan->count, probe_one_clone, &origin, reports, error);

    for (uint64_t generation = 1; generation <= plan->generations; generation++) {
        r = draw_generation(&origin, generation, reports, error);
        if (r < 0)
            return r;
    }
    return 0;
}
