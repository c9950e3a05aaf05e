/* Takes a builder through the phases of guest-rootfs/dockerfile/build. */
#include "client-build.h"

#include "build-cache.h"
#include "build-files.h"
#include "build-log.h"
#include "client-execution.h"
#include "client-launch.h"
#include "client-process.h"
#include "format.h"
#include "key-table.h"

typedef struct Build {
    Connection *connection;
    const BuildRequest *request;
    BuildReport *report;
    BuildPlan plan;
    BuildLog log;
    BuildCache cache;
    bool is_from_cache;
    bool has_failed_after_steps; /* A step has failed by itself, and earlier ones are worth keeping. */

    int root;
    uint64_t root_size;
    json_t *config;
    char new_cache[NAME_LENGTH_MAX + 1]; /* It is empty if none was saved. */
} Build;

static void build_done(Build *build) {
    build_plan_done(&build->plan);
    build_log_done(&build->log);
    fd_close(&build->root);
    json_decref(build->config);
}

void build_report_done(BuildReport *report) {
    free(report->output);
    *report = (BuildReport){0};
}

static void stop_builder(Connection *connection) {
    /* Without the invocation, the name could be that of another sandbox. */
    if (connection->invocation[0] != '\0')
        (void)client_stop(connection, &(Error){0});
}

static int launch_and_claim(Build *build, Error *error) {
    const BuildFront *front = &build->request->front;
    auto_json json_t *labels = json_pack("{s:s*}", "sbx.build", build->request->cache_name);
    /* The builder ends by itself if this process is killed. */
    Claim claim = {.settings = &build->plan.settings, .labels = labels, .for_one_command = true};

    if (front->start)
        return front->start(front->userdata, build->connection, &claim, error);
    build->connection->avoids_pool = true;
    int r = client_launch(build->connection, NULL, claim.settings, /* forked= */ false, error);
    if (r < 0)
        return r;
    return client_claim(build->connection, &claim, NULL, error);
}

/* Returns 1, or 0 if there is no cache or it does not start. Another build may just have replaced it. */
static int start_from_cache(Build *build, Error *error) {
    char snapshot[NAME_LENGTH_MAX + 1];
    Error cause = {0};

    int r = build_cache_find(&build->cache, snapshot, error);
    if (r <= 0)
        return r;
    r = settings_set(&build->plan.settings, KEY_FROM, snapshot, "the cache", error);
    if (r < 0)
        return r;
    r = launch_and_claim(build, &cause);
    if (r >= 0)
        return 1;
    if (r == -EINTR)
        return client_interrupted(error);

    (void)build_log_note(&build->log, "sbx: the cache is not used: %s", cause.message);
    stop_builder(build->connection);
    connection_done(build->connection);
    *build->connection = CONNECTION_NONE;
    setting_done(&build->plan.settings.of[KEY_FROM]);
    return 0;
}

static int start_builder(Build *build, Error *error) {
    int r = build->request->no_cache ? 0 : start_from_cache(build, error);
    if (r < 0)
        return r;
    build->is_from_cache = r > 0;
    if (build->is_from_cache)
        return 0;
    return launch_and_claim(build, error);
}

static int take_output(Stream stream, const void *data, size_t size, void *userdata) {
    return build_log_feed(userdata, data, size);
}

/* `hint` is the supervisor's about the network, or is empty. */
static int explain_failure(Build *build, const Outcome *outcome, const char *hint, Error *error) {
    BuildReport *report = build->report;

    if (outcome->status == STATUS_ABORTED)
        return client_interrupted(error);
    if (outcome->status == STATUS_VANISHED)
        return client_gone(error);

    build_report_done(report);
    report->line = outline_find_line(&build->plan.outline, build->log.step);
    bool is_first_step = build->log.step.stage <= 1 && build->log.step.number <= 1;
    build->has_failed_after_steps = outcome->status == STATUS_EXITED && !is_first_step;
    report->output = build_log_tail(&build->log);
    if (!report->output)
        return error_oom(error);

    /* Each of the builder's programs ends with a line that says why it failed. */
    const char *newline = strrchr(report->output, '\n');
    const char *last_line = newline ? newline + 1 : report->output;
    const char *why = text_after(last_line, "Error: ") ?: text_after(last_line, "sbx: ") ?: last_line;
    if (outcome->status != STATUS_EXITED || why[0] == '\0')
        why = outcome->why.message;

    const char *gap = hint[0] ? ". " : "";
    if (report->line > 0)
        error_set(error, EIO, "the build failed at line %u: %.600s%s%s", report->line, why, gap, hint);
    else
        error_set(error, EIO, "the build failed: %.600s%s%s", why, gap, hint);
    return error_reason(error, EIO, "build_failed");
}

/* `argument` may be NULL. */
static int run_phase(Build *build, const char *phase, const char *argument, Error *error) {
    Follower follower = {
        .input = -1, .resize_fd = -1, .output = take_output, .userdata = &build->log, .foreground = true};
    auto_json json_t *reply = NULL, *record = NULL;

    json_t *request = json_pack("{s:[s, s, s*]}", "argv", GUEST_BUILD_SCRIPT, phase, argument);
    if (!request)
        return error_oom(error);
    build_log_forget_step(&build->log);
    int r = client_exec(build->connection, request, &reply, error);
    if (r < 0)
        return r;
    r = client_follow(build->connection, (uint32_t)json_get_number(reply, "id", 0), &follower, &record,
                      error);
    if (r < 0)
        return r;
    r = build_log_flush(&build->log);
    if (r < 0)
        return error_system(error, r, "cannot write the log");

    Outcome outcome = outcome_from_json(record);
    /* Even a phase that has succeeded may have left damaged files, which must be in no image or cache. */
    if (outcome_blames_host_disk(&outcome)) {
        error_set(error, ENOSPC, "the build was given up, because the host's disk was full or failing");
        return error_reason(error, ENOSPC, "no_space");
    }
    if (outcome.status == STATUS_EXITED && outcome.exit_code == 0)
        return 0;
    return explain_failure(build, &outcome, json_get_text(record, "hint", ""), error);
}

static int add_local_images(Build *build, Error *error) {
    /* A cache serves only builds with the same local images, and so has them. */
    if (build->is_from_cache)
        return 0;

    for (size_t i = 0; i < build->plan.image_count; i++) {
        const PlannedImage *each = &build->plan.images[i];

        (void)build_log_note(&build->log, "sbx: copying the local image %s", each->name);
        int r = build_send_image(build->connection, &each->image, error);
        if (r < 0)
            return r;
        r = run_phase(build, "add-image", each->name, error);
        if (r < 0)
            return r;
    }
    return 0;
}

static int run_steps(Build *build, Error *error) {
    int r = build_send_inputs(build->connection, &build->plan, error);
    if (r < 0)
        return r;
    r = run_phase(build, "prepare", NULL, error);
    if (r < 0)
        return r;
    r = build_send_context(build->connection, &build->plan, error);
    if (r < 0)
        return r;
    r = add_local_images(build, error);
    if (r < 0)
        return r;
    return run_phase(build, "build", NULL, error);
}

static int pack_and_fetch(Build *build, Error *error) {
    (void)build_log_note(&build->log, "sbx: packing the image");
    int r = run_phase(build, "pack", NULL, error);
    if (r < 0)
        return r;
    r = build_fetch_config(build->connection, &build->config, error);
    if (r < 0)
        return r;
    if (json_object_set_new(build->config, "build_key", json_string(build->plan.key)) < 0)
        return error_oom(error);

    /* Only a sparse file could be larger than the disk, and with that a guest could fill the host's. */
    uint64_t size_max = MIN(build->request->size_max ?: UINT64_MAX, build->plan.settings.of[KEY_DISK].number);
    build->root = build_fetch_root(build->connection, size_max, &build->root_size, error);
    return MIN(build->root, 0);
}

/* A build can do without a cache, so only an interrupt fails it here. */
static int save_cache(Build *build, Error *error) {
    Saver saver = build->request->front.saver;
    BuildReport earlier = *build->report;
    Error cause = {0};

    /* A failure to tidy must not replace the report of a failed step. */
    *build->report = (BuildReport){0};
    int r = run_phase(build, "tidy", NULL, &cause);
    build_report_done(build->report);
    *build->report = earlier;
    if (r >= 0)
        r = build_cache_save(&build->cache, build->connection, saver, build->new_cache, &cause);
    if (r == -EINTR)
        return client_interrupted(error);
    if (r < 0)
        (void)build_log_note(&build->log, "sbx: warning: the cache was not saved: %s", cause.message);
    return 0;
}

static void remove_older_caches(Build *build, bool has_failed) {
    Error cause = {0};

    if (has_failed && build->new_cache[0] == '\0')
        return;
    if (build_cache_remove_older(&build->cache, has_failed, &cause) < 0)
        (void)build_log_note(&build->log, "sbx: warning: an older cache was not removed: %s", cause.message);
}

static int build_in_sandbox(Build *build, Error *error) {
    int r = start_builder(build, error);
    if (r < 0)
        return r;
    r = run_steps(build, error);
    if (r < 0 && build->has_failed_after_steps) {
        (void)save_cache(build, &(Error){0});
        remove_older_caches(build, /* has_failed= */ true);
    }
    if (r < 0)
        return r;
    r = pack_and_fetch(build, error);
    if (r < 0)
        return r;
    return save_cache(build, error);
}

static void remove_new_cache(Build *build) {
    if (build->new_cache[0] != '\0')
        (void)client_remove_snapshot(build->new_cache, &(Error){0});
    build->new_cache[0] = '\0';
}

static int store_image(Build *build, Error *error) {
    const BuildFront *front = &build->request->front;
    BuiltImage image = {.root = build->root, .size = build->root_size, .config = build->config};

    int r = front->store(front->userdata, &image, error);
    if (r >= 0 || !str_equal(error->reason, "quota") || build->new_cache[0] == '\0')
        return r;

    (void)build_log_note(&build->log, "sbx: warning: the quota has no room for both the image and the cache");
    remove_new_cache(build);
    *error = (Error){0};
    return front->store(front->userdata, &image, error);
}

static int keep_results(Build *build, Error *error) {
    /* What goes wrong from here on is not about the builder. */
    connection_done(build->connection);
    *build->connection = CONNECTION_NONE;

    (void)build_log_note(&build->log, "sbx: storing the image, of %s", format_size(build->root_size).text);
    int r = store_image(build, error);
    if (r < 0 && !str_equal(error->reason, "start_failed"))
        remove_new_cache(build);
    remove_older_caches(build, /* has_failed= */ r < 0);
    return MIN(r, 0);
}

int client_build(Connection *connection, const BuildRequest *request, BuildReport *report, Error *error) {
    ON_EXIT(build_done)
    Build build = {
        .connection = connection,
        .request = request,
        .report = report,
        .root = -1,
        .log = {.emit = request->front.log, .userdata = request->front.userdata},
    };

    *report = (BuildReport){0};
    int r = build_plan_make(request, &build.plan, error);
    if (r < 0)
        return r;
    if (!request->no_cache && str_equal(build.plan.key, request->previous_key ?: "")) {
        report->unchanged = true;
        (void)build_log_note(&build.log, "sbx: nothing has changed since the image was built");
        return 0;
    }

    build.cache =
        (BuildCache){.tenant = request->tenant, .name = request->cache_name, .machine = build.plan.machine};
    r = build_in_sandbox(&build, error);
    stop_builder(connection);
    if (r < 0)
        return r;
    return keep_results(&build, error);
}
