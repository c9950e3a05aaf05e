/* Collects a report on one clone's identity, for `sbxctl audit-clones`.
 *
 * The report comes from guest-rootfs/python/sbx_probe.py, which runs in the clone's interpreter. */
#include "clone-probe.h"

#include <sys/mman.h>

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

/* This takes the reference to `value`. */
static json_t *promised_row(const char *item, json_t *value, bool fails_in_control) {
    return json_pack("{s:s,s:o,s:b,s:b}", "item", item, "value", value, "promised", true, "control",
                     fails_in_control);
}

static void add_row(json_t *rows, size_t index, const char *item, json_t *value) {
    (void)json_array_insert_new(rows, index, promised_row(item, value, /* fails_in_control= */ true));
}

void probe_add_origin(json_t *report, const char *item, bool holds) {
    json_t *row = promised_row(item, json_boolean(holds), /* fails_in_control= */ false);

    (void)json_array_insert_new(json_object_get(report, "rows"), 0, row);
}

bool probe_has_marks(const json_t *report, const char *marks) {
    auto_json json_t *wanted = json_pack("[s,s,s]", marks, marks, marks);

    return json_equal(json_object_get(report, "marks"), wanted);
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

int probe_clone(Connection *clone, const json_t *state, bool has_parent, json_t **ret_report, Error *error) {
    auto_free char *output = NULL;
    bool clock_is_right = false;

    /* A guest that booted is no clone, and would pass the audit without proving anything. */
    if (str_equal(json_get_text(state, "source", ""), "cold"))
        return error_set(error, EIO, "a sandbox was booted and not restored; see journalctl -u %s",
                         job_unit(clone->name).text);

    int r = evaluate(clone, has_parent ? "probe.report()" : CREATE_PROBE "probe.report()", &output, error);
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
    if (has_parent) {
        r = add_rows_of_a_fork(clone, state, report, error);
        if (r < 0)
            return r;
    }
    *ret_report = json_incref(report);
    return 0;
}

int probe_prepare_first_parent(Connection *parent, unsigned delay_seconds, Error *error) {
    char code[256];

    snprintf(code, sizeof code, CREATE_PROBE "time.sleep(%u); probe.before_first_fork()", delay_seconds);
    int r = evaluate(parent, code, NULL, error);
    if (r < 0)
        return r;
    return draw_in_kept_shell(parent, NULL, error);
}

int probe_prepare_save(Connection *parent, const char *mark, Error *error) {
    char code[64];

    snprintf(code, sizeof code, "probe.before_fork('%s')", mark);
    return evaluate(parent, code, NULL, error);
}
