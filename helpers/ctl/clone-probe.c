/* Starts clones for `sbxctl audit-clones`, and collects a report on each one's identity.
 *
 * The report comes from guest-rootfs/python/sbx_probe.py, which runs in the clone's interpreter. Each clone
 * is stopped as soon as it has reported, so the host needs room for only a few at a time. */
#include "clone-probe.h"

#include <sys/mman.h>

#include "client-fork.h"
#include "client-launch.h"
#include "client-parallel.h"
#include "execution-printer.h"
#include "file.h"
#include "report.h"

#define CLOCK_ERROR_MAX (100 * MSEC)
#define CLOCK_READINGS 3
#define DRAW_IN_SHELL "echo $RANDOM.$RANDOM.$RANDOM"
#define CREATE_PROBE                                                                                         \
    "import sys; sys.path.append('/run/sbx/python'); import sbx_probe, time; probe = sbx_probe.Probe()\n"

/* This takes the reference to `request`. */
static int execute(Connection *connection, json_t *request, Printer *printer, json_t **ret_record,
                   Error *error) {
    auto_json json_t *reply = NULL;

    int r = client_call(connection, "exec", request, CALL_TIMEOUT, &reply, error);
    if (r < 0)
        return r;
    uint32_t id = (uint32_t)json_get_number(reply, "id", 0);
    return client_follow(connection, id, &printer->follower, ret_record, error);
}

/* Runs an execution with `code` as its input, and returns what it printed. `ret_output` may be NULL. */
static int run_to_end(Connection *connection, json_t *request, const char *code, char **ret_output,
                      Error *error) {
    auto_json json_t *record = NULL;

    auto_close int input = memfd_create("code", MFD_CLOEXEC);
    if (input < 0)
        return error_system(error, errno, "cannot store the probe's code");
    int r = pwrite_all(input, code, strlen(code), 0);
    if (r < 0)
        return error_system(error, r, "cannot store the probe's code");

    auto_printer Printer printer;
    printer_init_foreground(&printer, /* json= */ true, input);
    r = execute(connection, json_incref(request), &printer, &record, error);
    if (r < 0)
        return r;

    Outcome outcome = outcome_from_json(record);
    if (outcome_exit_code(&outcome) != 0) {
        report_add_to_record(record, printer_collected(&printer, STREAM_REPORT));
        const json_t *traceback = json_object_get(record, "traceback");
        return error_set(error, EIO, "the probe failed: %s",
                         json_get_text(traceback, "text", outcome.why.message));
    }

    if (!ret_output)
        return 0;
    const Buffer *printed = printer_collected(&printer, STREAM_OUT);
    char *output = strndup((const char *)buffer_data(printed), buffer_size(printed));
    if (!output)
        return error_oom(error);
    *ret_output = output;
    return 0;
}

static int evaluate(Connection *connection, const char *code, char **ret_output, Error *error) {
    auto_json json_t *request = json_pack("{s:[s],s:b}", "argv", "eval", "eval", true);

    return run_to_end(connection, request, code, ret_output, error);
}

static int draw_in_kept_shell(Connection *connection, char **ret_output, Error *error) {
    auto_json json_t *request = json_pack("{s:[s],s:s}", "argv", DRAW_IN_SHELL, "shell", "audit");

    return run_to_end(connection, request, "", ret_output, error);
}

/* Adds a row that sbx promises, and that must fail in the control. This takes the reference to `value`. */
static void add_row(json_t *rows, size_t index, const char *item, json_t *value) {
    json_t *row =
        json_pack("{s:s,s:o,s:b,s:b}", "item", item, "value", value, "promised", true, "control", true);

    (void)json_array_insert_new(rows, index, row);
}

/* Both lists are in the order of the pids. */
static bool names_exactly(const json_t *named_processes, const json_t *pids) {
    const json_t *process;
    size_t i;

    json_array_foreach (named_processes, i, process)
        if (!json_equal(json_object_get(process, "pid"), json_array_get(pids, i)))
            return false;
    return json_array_size(named_processes) == json_array_size(pids);
}

static int add_rows_of_a_fork(Connection *clone, const json_t *state, const json_t *report, Error *error) {
    json_t *rows = json_object_get(report, "rows");
    auto_free char *drawn = NULL;

    int r = draw_in_kept_shell(clone, &drawn, error);
    if (r < 0)
        return r;
    add_row(rows, json_array_size(rows), "a kept shell's $RANDOM", json_string(drawn));

    const json_t *pids = json_object_get(report, "not_reseeded");
    if (json_array_size(pids) > 0) {
        bool are_named = names_exactly(json_object_get(state, "not_reseeded"), pids);
        add_row(rows, json_array_size(rows), "fork names just what it cannot reseed",
                json_boolean(are_named));
    }
    return 0;
}

/* The guest's time must lie between the host's times before and after the call. Of several readings, the
 * quickest one decides, because it has the narrowest interval. */
static int check_clock(Connection *clone, bool *ret_is_right, Error *error) {
    usec_t quickest = FOREVER;
    bool is_right = false;

    for (int i = 0; i < CLOCK_READINGS; i++) {
        auto_free char *output = NULL;

        usec_t before = now(CLOCK_REALTIME);
        int r = evaluate(clone, "print(time.time_ns() // 1000)", &output, error);
        if (r < 0)
            return r;
        usec_t after = now(CLOCK_REALTIME);
        if (after - before >= quickest)
            continue;

        usec_t guest = strtoull(output ?: "", NULL, 10);
        is_right = guest + CLOCK_ERROR_MAX >= before && guest <= after + CLOCK_ERROR_MAX;
        quickest = after - before;
    }
    *ret_is_right = is_right;
    return 0;
}

static int start_and_probe(const ForkSource *source, Connection *clone, json_t **ret_rows, Error *error) {
    auto_json json_t *state = NULL;
    auto_free char *output = NULL;
    bool clock_is_right = false;

    int r = fork_source_start_clone(source, clone, &state, error);
    if (r < 0)
        return r;
    /* A guest that booted is no clone, and would pass the audit without proving anything. */
    if (str_equal(json_get_text(state, "source", ""), "cold"))
        return error_set(error, EIO, "a sandbox was booted and not restored; see journalctl -u %s",
                         job_unit(clone->name).text);

    /* A forked clone has inherited its parent's probe. */
    bool forked = source->saved_state >= 0;
    r = evaluate(clone, forked ? "probe.report()" : CREATE_PROBE "probe.report()", &output, error);
    if (r < 0)
        return r;
    auto_json json_t *report = json_loads(output, 0, NULL);
    json_t *rows = json_object_get(report, "rows");
    if (!json_is_array(rows))
        return error_set(error, EPROTO, "the probe printed no report");

    r = check_clock(clone, &clock_is_right, error);
    if (r < 0)
        return r;
    add_row(rows, 0, "the clock is right within 100 ms", json_boolean(clock_is_right));
    if (forked) {
        r = add_rows_of_a_fork(clone, state, report, error);
        if (r < 0)
            return r;
    }
    r = client_stop(clone, error);
    if (r < 0)
        return r;

    *ret_rows = json_incref(rows);
    return 0;
}

/* This runs in a child process of parallel_run(). */
static json_t *probe_one_clone(uint64_t index, void *userdata) {
    const ForkSource *source = userdata;
    auto_connection Connection clone = CONNECTION_NONE;
    json_t *rows = NULL;
    Error error = {0};

    int r = start_and_probe(source, &clone, &rows, &error);
    if (r < 0)
        return parallel_failure(&clone, r, &error);
    return json_pack("{s:o}", "rows", rows);
}

static const char *rewrite_setting(const ProbePlan *plan) {
    return plan->rewritten ? "all" : "none";
}

static int set_up_new_sandboxes(const ProbePlan *plan, Settings *settings, Error *error) {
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

static int start_and_save_parent(const ProbePlan *plan, const ForkSource *new_sandboxes, Connection *parent,
                                 ForkSource *forks, Error *error) {
    ForkRequest request = {.count = plan->count, .rewrite = rewrite_setting(plan)};
    char code[256];

    int r = fork_source_start_clone(new_sandboxes, parent, NULL, error);
    if (r < 0)
        return r;
    snprintf(code, sizeof code, CREATE_PROBE "time.sleep(%u); probe.before_fork()", plan->fork_delay_seconds);
    r = evaluate(parent, code, NULL, error);
    if (r < 0)
        return r;
    r = draw_in_kept_shell(parent, NULL, error);
    if (r < 0)
        return r;
    return fork_source_save(parent, &request, forks, error);
}

int probe_clones(const ProbePlan *plan, json_t *reports, Error *error) {
    auto_connection Connection parent = CONNECTION_NONE;
    ON_EXIT(fork_source_done) ForkSource new_sandboxes = FORK_SOURCE_NONE, forks = FORK_SOURCE_NONE;

    int r = set_up_new_sandboxes(plan, &new_sandboxes.settings, error);
    if (r < 0)
        return r;
    if (!plan->forked)
        return parallel_run(plan->count, probe_one_clone, &new_sandboxes, reports, error);

    r = start_and_save_parent(plan, &new_sandboxes, &parent, &forks, error);
    if (r < 0) {
        /* This stops the parent, and explains the failure in the same way as for a clone. */
        auto_json json_t *failure = parallel_failure(&parent, r, error);
        return message_to_error(failure, error);
    }
    r = client_stop(&parent, error);
    if (r < 0)
        return r;
    return parallel_run(plan->count, probe_one_clone, &forks, reports, error);
}
