/* One attempt at a task, from its lease to its result.
 *
 * The command is a detached execution, in a sandbox that does not depend on this process. So this process may
 * die at any point, and the next one takes over. */
#include "attempt.h"

#include <sys/signalfd.h>

#include "attempt-assets.h"
#include "client-claim.h"
#include "client-image.h"
#include "client-launch.h"
#include "client-results.h"
#include "client-watch.h"
#include "format.h"
#include "next-attempts.h"
#include "order.h"
#include "paths.h"
#include "refusal.h"
#include "result-quota.h"
#include "sleep-terms.h"
#include "spool.h"
#include "stored-order.h"
#include "tar.h"
#include "task-log.h"
#include "task-seal.h"
#include "worker.h"

/* After the command has ended, the sandbox waits this long for a worker to collect the results. */
#define SANDBOX_TIMEOUT (30 * MINUTE)
/* This process waits this long for a store that is unavailable, and keeps the result in memory meanwhile. */
#define STORE_TIMEOUT DAY
#define CANCEL_TIMEOUT (2 * MINUTE)
/* This is the most that TaskMaxFiles= takes. The host that accepted the task has applied its own value. */
#define INPUTS_MAX (256 * MIB)

typedef struct Work {
    Attempt attempt;
    Settings host;
    bool has_built_image;
    uint32_t execution; /* of the task's command, once that has started */

    /* From the store: */
    json_t *row;
    TaskFiles inputs;
    uint64_t tenant_bytes;
    json_t *next_attempts;
    Settings results; /* Which results the order asks for. */

    Connection sandbox;
    bool command_began;

    /* For the store: */
    Outcome outcome;
    json_t *details; /* The members of the result beside the outcome. */
    TaskFiles outputs;
} Work;

typedef int StoreStep(Work *work, Sql *store, Error *error);

/* Each step has a connection of its own. Otherwise every running attempt in a fleet would hold one. */
static int try_step(Work *work, StoreStep *step, Error *error) {
    auto_sql Sql store = {0};

    *error = (Error){0};
    int r = tasks_open(&work->host, &store, error);
    if (r < 0)
        return r;
    return step(work, &store, error);
}

/* Repeats the step for as long as the store is unavailable. */
static int run_step(Work *work, StoreStep *step, Error *error) {
    usec_t deadline = now(CLOCK_MONOTONIC) + STORE_TIMEOUT;

    for (;;) {
        int r = try_step(work, step, error);
        if (r >= 0 || !sql_is_unavailable(error))
            return r;
        if (now(CLOCK_MONOTONIC) >= deadline)
            return r;
        sleep(1);
    }
}

static bool row_shows_this_attempt(const Work *work, const char *state) {
    if (attempt_from_row(work->row).number != work->attempt.number)
        return false;
    return str_equal(json_get_text(work->row, "state", ""), state);
}

static bool is_cancelled(const Work *work) {
    return json_get_number(work->row, "cancelled", 0) != 0;
}

static int load_row(Work *work, Sql *store, Error *error) {
    json_decref(TAKE(work->row));
    return task_find(store, work->attempt.id, NULL, &work->row, error);
}

static int load_task(Work *work, Sql *store, Error *error) {
    int r = load_row(work, store, error);
    if (r < 0)
        return r;
    task_files_done(&work->inputs);
    r = task_read_inputs(store, work->attempt.id, &work->inputs, error);
    if (r < 0)
        return r;
    r = task_tenant_bytes(store, json_get_text(work->row, "tenant", ""), &work->tenant_bytes, error);
    if (r < 0 || !settings_pool_follows_demand(&work->host))
        return r;
    return next_attempts_list(store, work->row, &work->next_attempts, error);
}

static int open_secrets(const Work *work, json_t **ret, Error *error) {
    Seal seal;

    if (buffer_size(&work->inputs.of[TASK_SECRETS]) == 0) {
        *ret = json_object();
        return 0;
    }
    int r = seal_load(SBX_API_DIR, &seal, error);
    if (r < 0)
        return r;
    return seal_open(&seal, work->attempt.id, &work->inputs, ret, error);
}

static int parse_stored_order(const Work *work, json_t **ret, Error *error) {
    const Buffer *text = &work->inputs.of[TASK_ORDER];
    auto_json json_t *order = NULL;

    if (json_parse_object(buffer_data(text), buffer_size(text), &order) < 0)
        return refuse(error, "bad_task", "the task's order in the store is damaged");
    if (order_recover_from_store(order) < 0)
        return error_oom(error);
    *ret = TAKE(order);
    return 0;
}

/* Gives the stored order, with its secrets and with the lifetime of its sandbox added. */
static int read_order(const Work *work, json_t **ret, Error *error) {
    auto_json json_t *order = NULL;
    json_t *secrets = NULL;

    int r = parse_stored_order(work, &order, error);
    if (r < 0)
        return r;
    r = open_secrets(work, &secrets, error);
    if (r < 0)
        return r;
    json_object_set_new(order, "secrets", secrets);
    r = assets_add_to_order(work->row, order, error);
    if (r < 0)
        return r;

    /* The TTL is never below the timeout. If that exceeds MaxTTL=, the host refuses the task. With a shorter
     * TTL, the sandbox would vanish under the command, and the task would be run again. */
    usec_t timeout = order_get(order, KEY_TIMEOUT, 0);
    usec_t ttl = MIN(timeout + SANDBOX_TIMEOUT, work->host.of[KEY_MAX_TTL].number);
    order_set(order, KEY_IDLE, SANDBOX_TIMEOUT);
    order_set(order, KEY_TTL, MAX(ttl, timeout));
    /* A task's sandbox belongs to no tenant's quota, so it must not pause, whatever the host's default is. */
    if (sleep_action_pauses(work->host.of[KEY_ON_IDLE].text))
        json_object_set_new(order, order_member(KEY_ON_IDLE), json_string("stop"));
    if (sleep_action_pauses(work->host.of[KEY_ON_TTL].text))
        json_object_set_new(order, order_member(KEY_ON_TTL), json_string("stop"));
    *ret = TAKE(order);
    return 0;
}

/* Makes the spool, if this is the first tar that is not empty. */
static int unpack_input(const Buffer *tar, Spool *spool, Error *error) {
    /* Links may point anywhere, because they are followed only in the guest. */
    TreeRules rules = {.size_max = INPUTS_MAX, .mode_mask = 0777, .mode_added = 0400, .any_links = true};

    if (buffer_size(tar) == 0)
        return 0;
    if (!spool_exists(spool)) {
        int r = spool_new(spool, error);
        if (r < 0)
            return r;
    }
    auto_close int fd = tar_in_memory(buffer_data(tar), buffer_size(tar), error);
    if (fd < 0)
        return fd;
    int64_t size = tar_unpack(fd, spool->fd, &rules, error);
    if (size < 0)
        return error_reason(error, (int)size, size == -ENOSPC ? "no_space" : "bad_workspace");
    return 0;
}

static int start_sandbox(Work *work, const json_t *order, Error *error) {
    TaskJob job = task_job(work->attempt.id, work->attempt.number);
    ON_EXIT(settings_done) Settings settings = {0};
    auto_strv char **environment = NULL;
    auto_spool Spool workspace = {0};
    const char *member;

    int r = order_to_settings(order, &settings, &member, error);
    if (r < 0)
        return r;
    r = order_environment(order, &environment, error);
    if (r < 0)
        return r;
    /* The single files are laid over the archive. */
    r = unpack_input(&work->inputs.of[TASK_ARCHIVE], &workspace, error);
    if (r < 0)
        return r;
    r = unpack_input(&work->inputs.of[TASK_FILES], &workspace, error);
    if (r < 0)
        return r;

    work->sandbox.next_attempts = work->next_attempts;
    const char *files = spool_exists(&workspace) ? workspace.path : NULL;
    bool is_clone = task_has_snapshot(work->row);
    if (files && !is_clone)
        r = client_launch_for_workspace(&work->sandbox, job.text, &settings, error);
    else
        r = client_launch(&work->sandbox, job.text, &settings, false, error);
    if (r < 0)
        return r;
    Claim claim = {
        .settings = &settings,
        .environment = environment,
        .workspace = is_clone ? NULL : files,
        .has_secrets = order_has_secrets(order),
    };
    r = client_claim(&work->sandbox, &claim, NULL, error);
    if (r < 0 || !is_clone)
        return r;
    return assets_prepare_clone(&work->sandbox, files, &settings, error);
}

static int start_command(Work *work, Error *error) {
    auto_json json_t *order = NULL, *reply = NULL;

    if (is_cancelled(work))
        return -EINTR;
    int r = read_order(work, &order, error);
    if (r < 0)
        return r;
    work->has_built_image = built_image_has_id(json_get_text(order, "image", ""));
    r = start_sandbox(work, order, error);
    if (r < 0)
        return r;

    /* This wait must not be interrupted. Once the request is sent, the command may run, and has to be
     * cancelled. */
    json_t *arguments = json_pack("{s:O,s:b,s:s}", "argv", json_object_get(order, "command"), "detach", true,
                                  "tag", work->attempt.id);
    int interrupt = client_set_interrupt(-1);
    r = client_call(&work->sandbox, "exec", arguments, CALL_TIMEOUT, &reply, error);
    client_set_interrupt(interrupt);
    work->execution = (uint32_t)json_get_number(reply, "id", 0);
    return r;
}

/* Leaves a connection that knows the sandbox's name, but no particular run of it. */
static void reset_connection(Work *work) {
    TaskJob job = task_job(work->attempt.id, work->attempt.number);

    connection_done(&work->sandbox);
    work->sandbox = CONNECTION_NONE;
    (void)client_name(&work->sandbox, job.text, &(Error){0});
}

/* A built image and a snapshot bring executions of their own. The task's command has the task's id as its
 * tag, or no tag if a worker of release 0.1.0 started it. Returns 0 if there is none. */
static uint32_t find_execution(const Work *work, const json_t *sandbox) {
    const char *untagged = task_has_snapshot(work->row) ? "" : work->attempt.id;
    auto_json json_t *executions = NULL;
    const json_t *execution;
    size_t i;

    (void)run_read_executions(work->sandbox.run, sandbox, &executions, &(Error){0});
    json_array_foreach (executions, i, execution)
        if (str_equal(json_get_text(execution, "tag", untagged), work->attempt.id))
            return (uint32_t)strtoul(json_get_text(execution, "id", "0"), NULL, 10);
    return 0;
}

/* Returns 1 if an earlier process for this attempt started the command. Otherwise stops any sandbox that such
 * a process left, and returns 0. */
static int find_earlier_command(Work *work, Error *error) {
    auto_json json_t *sandbox = NULL;

    int r = client_read_run(&work->sandbox, false, &sandbox, error);
    if (r >= 0) {
        work->execution = find_execution(work, sandbox);
        if (work->execution > 0)
            return 1;
        r = client_stop(&work->sandbox, error);
    }
    if (r < 0 && !has_reason(error, "no_sandbox"))
        return r;
    *error = (Error){0};
    reset_connection(work);
    return 0;
}

static bool host_rebooted_since_lease(const Work *work) {
    usec_t age = json_get_number(work->row, "now", 0) - json_get_number(work->row, "started", 0);

    return age > now(CLOCK_BOOTTIME);
}

static int send_cancel(Work *work, Error *error) {
    int r = client_connect(&work->sandbox, error);
    if (r < 0)
        return r;
    return client_call(&work->sandbox, "cancel", json_pack("{s:I}", "id", (json_int_t)work->execution),
                       CANCEL_TIMEOUT, NULL, error);
}

static int watch_to_end(Watch *watch, Error *error) {
    int r = watch_begin(watch, error);
    if (r < 0)
        return r;
    return watch_wait_for_end(watch, FOREVER, error);
}

/* Waits for the command to end, and cancels it if the worker says so. Nothing is interrupted after this. */
static int wait_or_cancel(Work *work, Watch *watch, Error *error) {
    int r = watch_to_end(watch, error);
    client_set_interrupt(-1);
    if (r != -EINTR)
        return r;

    *error = (Error){0};
    r = send_cancel(work, error);
    if (r < 0 && r != -ESHUTDOWN)
        return r;
    return watch_to_end(watch, error);
}

static uint64_t room_for_results(const Work *work) {
    uint64_t quota = work->host.of[KEY_TASK_MAX_USE].number;
    uint64_t left = quota - MIN(quota, work->tenant_bytes);

    return MIN(left, work->host.of[KEY_TASK_MAX_FILES].number);
}

/* The report calls the room for results their limit. If little is left of the tenant's quota, that is a
 * number which nobody has set. */
static void explain_room(const Work *work, uint64_t room, json_t *report) {
    if (json_get_flag(report, "complete") || room == work->host.of[KEY_TASK_MAX_FILES].number)
        return;
    if (room < room_for_results(work)) {
        json_object_set_new(report, "message",
                            json_sprintf("%s Only %s was left of your limit on storage; remove a snapshot, a "
                                         "paused sandbox or a finished task.",
                                         json_get_text(report, "message", ""), format_size(room).text));
        return;
    }
    json_t *message =
        json_sprintf("%s Your other tasks' files leave only %s of the limit of %s (TaskMaxUse=).",
                     json_get_text(report, "message", ""), format_size(room_for_results(work)).text,
                     format_size(work->host.of[KEY_TASK_MAX_USE].number).text);
    json_object_set_new(report, "message", message);
}

/* The order is erased from memory while the command runs, and may be needed by a worker that did not start
 * it. */
static void note_wanted_results(Work *work) {
    auto_json json_t *order = NULL;
    const char *member;

    /* A damaged order has failed the task before its command began. */
    if (parse_stored_order(work, &order, &(Error){0}) < 0)
        return;
    (void)order_to_settings(order, &work->results, &member, &(Error){0});
}

static int pack_results(Work *work, json_t **ret_report, Error *error) {
    uint64_t room = result_quota_room(work->row, room_for_results(work));
    TreeRules rules = {.size_max = room, .mode_added = 0400};
    auto_spool Spool spool = {0};

    int r = spool_new(&spool, error);
    if (r < 0)
        return r;
    if (work->sandbox.link.fd < 0) {
        r = client_connect(&work->sandbox, error);
        if (r < 0)
            return r;
    }
    auto_json json_t *report = client_fetch_results(&work->sandbox, spool.fd, &work->results, &rules);

    auto_close int tar = tar_in_memory("", 0, error);
    if (tar < 0)
        return tar;
    r = tar_from_folder(spool.path, rules.size_max, tar, error);
    if (r < 0)
        return r;
    r = tar_to_memory(tar, &work->outputs.of[TASK_RESULTS], error);
    if (r < 0)
        return r;
    explain_room(work, room, report);
    *ret_report = TAKE(report);
    return 0;
}

/* Returns the report on the task's files. A failure to get them is told there, and does not fail the task. */
static json_t *collect_results(Work *work) {
    json_t *report = NULL;
    Error error = {0};

    if (pack_results(work, &report, &error) < 0)
        report = client_report_files(&(TreeReport){0}, &error, false);
    json_object_del(report, "salvaged");
    return report;
}

static int follow_command(Work *work, Error *error) {
    ON_EXIT(watch_done) Watch watch = {.connection = &work->sandbox, .id = work->execution};
    uint64_t stdout_dropped = 0, stderr_dropped = 0;
    json_t *report = NULL;

    int r = wait_or_cancel(work, &watch, error);
    if (r < 0)
        return r;
    r = watch_read_all(&watch, STREAM_OUT, &work->outputs.of[TASK_STDOUT], &stdout_dropped, error);
    if (r < 0)
        return r;
    r = watch_read_all(&watch, STREAM_ERR, &work->outputs.of[TASK_STDERR], &stderr_dropped, error);
    if (r < 0)
        return r;

    work->outcome = outcome_from_json(watch.record);
    if (work->outcome.status != STATUS_VANISHED && work->outcome.status != STATUS_FAILED)
        report = collect_results(work);
    work->details = json_pack("{s:I,s:I,s:s*,s:o*}", "stdout_dropped", (json_int_t)stdout_dropped,
                              "stderr_dropped", (json_int_t)stderr_dropped, "hint",
                              json_get_text(watch.record, "hint", NULL), "results", report);
    return 0;
}

/* Sets the outcome. Fails only if the command may be running and cannot be followed. */
static int run_command(Work *work, Error *error) {
    int began_earlier = find_earlier_command(work, error);
    if (began_earlier < 0)
        return began_earlier;

    if (!began_earlier && host_rebooted_since_lease(work)) {
        /* A power cut can lose the command's record. The command may have run, so the attempt has to
         * count. */
        work->command_began = true;
        work->outcome = outcome_vanished("vm_died", "its host went down");
        return 0;
    }
    if (!began_earlier) {
        int r = start_command(work, error);
        if (r < 0) {
            work->outcome = client_explain(&work->sandbox, r, error);
            return 0;
        }
    }
    work->command_began = true;
    note_wanted_results(work);
    task_files_done(&work->inputs);
    return follow_command(work, error);
}

static bool host_was_full(const Work *work) {
    const Error *why = &work->outcome.why;

    return !work->command_began && (has_reason(why, "capacity") || has_reason(why, "volume_in_use"));
}

/* Whether another attempt, here or on another host, could end differently. What the code itself did is
 * final. */
static bool host_is_at_fault(const Work *work) {
    static const char *const faults_of_the_task[] = {"bad_request",  "bad_workspace", "bad_task",
                                                     "too_large",    "over_limit",    "not_allowed",
                                                     "unknown_user", "start_failed"};

    if (work->outcome.status == STATUS_VANISHED)
        return true;
    if (work->outcome.status != STATUS_FAILED || work->command_began)
        return false;
    /* Only its owner removes a built image, and no other host has it. */
    if (work->has_built_image && has_reason(&work->outcome.why, "bad_image"))
        return false;
    for (size_t i = 0; i < COUNT_OF(faults_of_the_task); i++)
        if (has_reason(&work->outcome.why, faults_of_the_task[i]))
            return false;
    return true;
}

/* A connection can break just after a commit. The step is then repeated, and finds the task finished. */
static int check_whether_recorded(Work *work, Sql *store, const json_t *result, Error *error) {
    int r = load_row(work, store, error);
    if (r < 0)
        return r;
    if (!row_shows_this_attempt(work, "finished"))
        return ATTEMPT_STALE;
    auto_json json_t *stored = sql_json(work->row, "result");
    return json_equal(stored, result) ? ATTEMPT_FINISHED : ATTEMPT_STALE;
}

/* Returns an AttemptEnd. */
static int record_outcome(Work *work, Sql *store, Error *error) {
    usec_t retention = work->host.of[KEY_TASK_RETENTION].number;

    if (host_is_at_fault(work))
        return task_give_back(store, work->attempt, &work->outcome, !host_was_full(work), retention, error);

    auto_close int lock = result_quota_charge(store, work->row, &work->outputs, work->details, error);
    if (lock < 0)
        return lock;
    json_t *details = json_copy(work->details);
    if (!details)
        details = json_object();
    auto_json json_t *result = outcome_to_json(&work->outcome, details);
    int end = task_finish(store, work->attempt, result, &work->outputs, retention, error);
    if (end != ATTEMPT_STALE)
        return end;
    return check_whether_recorded(work, store, result, error);
}

/* Makes ATTEMPT_END_SIGNAL interrupt the waits in lib/client. Until this runs, the signal is ignored. That
 * loses nothing, because the worker signals only what the store already shows, and the task's row is read
 * afterwards. */
static int listen_for_end_signal(Error *error) {
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, ATTEMPT_END_SIGNAL);
    if (sigprocmask(SIG_BLOCK, &signals, NULL) < 0)
        return error_system(error, errno, "cannot block the worker's signal");
    (void)signal(ATTEMPT_END_SIGNAL, SIG_DFL);
    int fd = signalfd(-1, &signals, SFD_CLOEXEC);
    if (fd < 0)
        return error_system(error, errno, "cannot listen for the worker's signal");
    client_set_interrupt(fd);
    return 0;
}

static int run_and_record(Work *work, const char *store, Error *error) {
    int r = listen_for_end_signal(error);
    if (r < 0)
        return r;
    r = worker_read_settings(&work->host, error);
    if (r < 0)
        return r;
    r = settings_set(&work->host, KEY_TASK_STORE, store, NULL, error);
    if (r < 0)
        return r;
    r = run_step(work, load_task, error);
    if (r < 0)
        return r;
    if (!row_shows_this_attempt(work, "running"))
        return 0;
    /* The worker's signal for this may have come too early. */
    if (is_cancelled(work))
        (void)raise(ATTEMPT_END_SIGNAL);

    r = run_command(work, error);
    if (r < 0)
        return r;
    assets_release_volumes(work->row, &work->sandbox, &work->outcome);
    int end = run_step(work, record_outcome, error);
    if (end < 0)
        return end;
    result_quota_note_end(work->row);
    log_attempt_end(work->attempt, end, &work->outcome);
    return 0;
}

int attempt_run(Attempt attempt, const char *store) {
    /* It lives until the process exits, and is never freed. */
    static Work work;
    Error error = {0};

    work = (Work){.attempt = attempt, .sandbox = CONNECTION_NONE, .outcome.status = STATUS_RUNNING};
    reset_connection(&work);
    if (run_and_record(&work, store, &error) < 0) {
        say("%s: %s", attempt.id, error.message);
        return EXIT_FAILURE;
    }

    (void)client_stop(&work.sandbox, &error);
    if (host_was_full(&work))
        return EXIT_HOST_FULL;
    if (!work.command_began && host_is_at_fault(&work))
        return EXIT_HOST_FAULT;
    return EXIT_SUCCESS;
}
