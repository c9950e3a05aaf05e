#include "template-runner.h"

#include <signal.h>

#include "named-lock.h"
#include "process.h"
#include "service-build.h"
#include "service-images.h"
#include "template-context.h"
#include "template-log.h"
#include "wording.h"

/* So many of a tenant's builds may be under way. A few of them have a builder, and the rest wait for a turn.
 * That limits what they keep in /var/tmp. */
#define BUILDS_FOR_EACH_TENANT 32
#define TURNS_FOR_EACH_TENANT 4
#define TURN_TIMEOUT (12 * HOUR)
/* A waiter can watch only one of the turns, so it looks at all of them this often. */
#define TURN_RETRY (2 * SECOND)

typedef struct Runner {
    TemplateJob *job;
    const char *folder;
    const Caller *caller;
    int locks[2]; /* The build's own, and its place among the tenant's. */

    Request *request; /* The build's process has its own. */
    TemplateLog log;
} Runner;

void template_job_done(TemplateJob *job) {
    json_decref(TAKE(job->build));
    json_decref(TAKE(job->order));
    template_plan_done(&job->plan);
}

static int take_log_line(void *runner, const char *line) {
    return template_log_take(&((Runner *)runner)->log, line);
}

static int produce_context(TreeWriter *writer, void *userdata, Error *error) {
    const Runner *runner = userdata;

    return template_context_write(runner->request, &runner->job->plan, writer, error);
}

static int await_turn(Runner *runner, Error *error) {
    usec_t deadline = now(CLOCK_MONOTONIC) + TURN_TIMEOUT;

    for (usec_t wait = 0; now(CLOCK_MONOTONIC) < deadline; wait = TURN_RETRY) {
        int turn = lock_take_one_of(runner->folder, "template-turn", runner->caller->tenant,
                                    TURNS_FOR_EACH_TENANT, wait);
        if (turn >= 0)
            return turn;
        if (turn != -EBUSY)
            return error_system(error, turn, "cannot wait for a turn");
        if (wait == 0)
            (void)template_log_note(&runner->log, "info", "Waiting for your other builds");
        int r = caller_check_key(runner->request->service, runner->caller, error);
        if (r < 0)
            return r;
    }
    return refuse(error, "rate_limited", "the build has waited too long for your other builds");
}

/* The build has given the image its first tag. */
static int add_other_tags(Runner *runner, const char *image, Error *error) {
    const json_t *build = runner->job->build;
    auto_json json_t *wish = sql_json(build, "wish");
    const json_t *tags = json_object_get(wish, "tags");

    for (size_t i = 1; i < json_array_size(tags); i++) {
        auto_json json_t *description = NULL;
        ImageName name;

        int r = template_image_name(json_get_text(build, "template", ""),
                                    json_string_value(json_array_get(tags, i)), &name, error);
        if (r < 0)
            return r;
        r = images_tag(runner->request, image, name.text, &description, error);
        if (r < 0)
            return r;
    }
    return 0;
}

static int build_and_tag(Runner *runner, BuildReport *report, Error *error) {
    TemplateJob *job = runner->job;
    auto_json json_t *image = NULL;
    TenantBuild build = {
        .order = job->order,
        .context = -1,
        .log = take_log_line,
        .userdata = runner,
        .produce_context = produce_context,
        .host_image = job->host_image[0] ? job->host_image : NULL,
    };

    auto_close int turn = await_turn(runner, error);
    if (turn < 0)
        return turn;
    service_load_settings(runner->request->service);
    int r = service_check_settings(runner->request->service, error);
    if (r < 0)
        return r;
    if (str_equal(json_get_text(job->order, "network", ""), "none"))
        (void)template_log_note(&runner->log, "warn",
                                "This key allows no network, so the build can pull and download nothing");
    r = build_run(runner->request, &build, report, &image, error);
    if (r < 0)
        return r;

    const char *id = json_get_text(image, "id", "");
    r = add_other_tags(runner, id, error);
    if (r < 0)
        return r;
    (void)template_log_note(&runner->log, "info", "The template is ready");
    return builds_succeed(runner->log.store, job->build, id, job->plan.state, error);
}

static int run_and_record(Runner *runner, Error *error) {
    ON_EXIT(build_report_done) BuildReport report = {0};
    auto_template_store TemplateStore store = {0};

    int r = template_store_open(runner->request, &store, error);
    if (r < 0)
        return r;
    runner->log = (TemplateLog){.store = &store, .build = runner->job->build, .plan = &runner->job->plan};
    r = build_and_tag(runner, &report, error);
    if (r >= 0)
        return 0;

    request_conclude(runner->request, r, error);
    wording_reword_error(error);
    const char *step = template_log_explain(&runner->log, &report, error);
    (void)template_log_note(&runner->log, "error", error->message);
    /* If this fails, the next request for the status finds that the process is gone. */
    (void)builds_fail(&store, runner->job->build, step, error->message, &(Error){0});
    return r;
}

/* The client's socket must close when its connection ends, and so must the lock that counts it. */
static int keep_only_locks(const Runner *runner) {
    unsigned low = (unsigned)MIN(runner->locks[0], runner->locks[1]);
    unsigned high = (unsigned)MAX(runner->locks[0], runner->locks[1]);
    const unsigned gaps[][2] = {{STDERR_FILENO + 1, low - 1}, {low + 1, high - 1}, {high + 1, UINT_MAX}};

    for (size_t i = 0; i < COUNT_OF(gaps); i++)
        if (gaps[i][0] <= gaps[i][1] && close_range(gaps[i][0], gaps[i][1], 0) < 0)
            return -errno;
    return 0;
}

static int run_in_background(void *userdata) {
    Runner *runner = userdata;
    ON_EXIT(service_done) Service service;
    Error error = {0};

    service_init(&service, runner->folder);
    ON_EXIT(request_done) Request request;
    if (request_init(&request, &service) < 0 || keep_only_locks(runner) < 0)
        return EXIT_FAILURE;
    process_reset_signals();
    (void)signal(SIGPIPE, SIG_IGN);
    request.caller = *runner->caller;
    json_incref(request.caller.rights);
    runner->request = &request;

    /* The cause of a failure may quote the tenant's commands, so the journal gets only its reason. */
    int r = run_and_record(runner, &error);
    say("the build %s of the tenant %s has ended: %s", json_get_text(runner->job->build, "id", ""),
        request.caller.tenant, r >= 0 ? "ready" : error.reason);
    return r >= 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* This process ends at once, so that the build is nobody's child but the service manager's. */
static int detach(void *runner) {
    int child = process_spawn(&(Spawn){.function = run_in_background, .userdata = runner});
    return child < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

int template_job_start(TemplateStore *store, TemplateJob *job, Error *error) {
    Request *request = store->request;
    Service *service = request->service;

    auto_close int place = lock_take_one_of(service->folder, "template-place", request->caller.tenant,
                                            BUILDS_FOR_EACH_TENANT, 0);
    if (place < 0)
        return refuse(error, "rate_limited", "you have reached your limit of %d builds at a time",
                      BUILDS_FOR_EACH_TENANT);
    auto_close int alive = builds_begin(store, job->build, error);
    if (alive < 0)
        return alive;

    /* A database connection does not survive a fork. */
    template_store_done(store);
    sql_close(&service->registry);
    task_connection_close(&service->tasks);

    Runner runner = {
        .job = job, .folder = service->folder, .caller = &request->caller, .locks = {alive, place}};
    int child = process_spawn(&(Spawn){.function = detach, .userdata = &runner});
    if (child < 0)
        return error_system(error, child, "cannot start the build");
    if (process_wait(child) != EXIT_SUCCESS)
        return error_set(error, EAGAIN, "cannot start the build's process");
    return 0;
}
