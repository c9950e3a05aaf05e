/* The verbs that act on an execution that has already started: attach, cancel and logs. They also work after
 * the sandbox has ended, from its run record. */
#include "verbs-execution.h"

#include "caller-terminal.h"
#include "client-launch.h"
#include "client-wake.h"
#include "execution-printer.h"
#include "value.h"
#include "verb-errors.h"
#include "verb-output.h"

/* The reply to "cancel" comes only once the execution has ended. */
#define EXECUTION_CALL_TIMEOUT (2 * MINUTE)

int parse_execution_operands(const Options *options, Connection *connection, uint32_t *ret_id, Error *error) {
    const char *text = options->operands[1];
    uint64_t id = 0;

    int r = client_name(connection, options->operands[0], error);
    if (r < 0)
        return r;
    r = parse_count(text, &id, error);
    if (r < 0 || id > UINT32_MAX)
        return bad_usage(error, "'%.64s' is not an execution's id; sbxctl status %s lists them", text,
                         connection->name);
    *ret_id = (uint32_t)id;
    return 0;
}

static int connect_and_call(Connection *connection, const char *request, uint32_t id, json_t **ret_reply,
                            Error *error) {
    int r = client_connect_for_execution(connection, id, error);
    if (r < 0)
        return r;
    json_t *arguments = json_pack("{s:I}", "id", (json_int_t)id);
    return client_call(connection, request, arguments, EXECUTION_CALL_TIMEOUT, ret_reply, error);
}

/* Sends a request about one execution to the supervisor. If the sandbox has ended, this waits until its run
 * record is complete, and succeeds without setting *ret_reply. */
static int call_if_running(Connection *connection, const char *request, uint32_t id, json_t **ret_reply,
                           Error *error) {
    auto_json json_t *sandbox = NULL;

    int r = connect_and_call(connection, request, id, ret_reply, error);
    if (r == -ESHUTDOWN)
        return client_read_run(connection, /* ended= */ true, &sandbox, error);
    return r;
}

int verb_attach(const Options *options, Connection *connection, Error *error) {
    auto_json json_t *reply = NULL, *record = NULL;
    uint32_t id = 0;

    int r = parse_execution_operands(options, connection, &id, error);
    if (r < 0)
        return r;
    r = call_if_running(connection, "attach", id, &reply, error);
    if (r < 0)
        return r;

    auto_printer Printer printer;
    printer_init(&printer, options->json);
    if (json_get_flag(reply, "terminal"))
        printer_use_terminal(&printer);
    if (json_get_flag(reply, "running"))
        r = client_follow(connection, id, &printer.follower, &record, error);
    else
        r = client_replay(connection, id, &printer.follower, &record, error);

    if (r == -EINTR) {
        caller_terminal_restore();
        say("detached; the execution goes on, and sbxctl cancel %s %" PRIu32 " would end it",
            connection->name, id);
        return EXIT_ABORTED;
    }
    /* printer_finish() reports a failure to write the output. */
    if (r < 0 && !printer_write_failed(&printer))
        return r;
    return printer_finish(&printer, connection->name, record, NULL);
}

static int read_stored_execution(Connection *connection, uint32_t id, json_t **ret, Error *error) {
    auto_json json_t *sandbox = NULL;

    int r = client_read_run(connection, /* ended= */ false, &sandbox, error);
    if (r < 0)
        return r;
    return run_read_execution(connection->run, sandbox, id, ret, error);
}

int verb_cancel(const Options *options, Connection *connection, Error *error) {
    auto_json json_t *reply = NULL;
    uint32_t id = 0;

    int r = parse_execution_operands(options, connection, &id, error);
    if (r < 0)
        return r;
    r = call_if_running(connection, "cancel", id, &reply, error);
    if (r < 0)
        return r;

    auto_json json_t *record = json_incref(json_object_get(reply, "outcome"));
    if (!record) {
        r = read_stored_execution(connection, id, &record, error);
        if (r < 0)
            return r;
    }
    if (options->json)
        return print_json(record);

    Outcome outcome = outcome_from_json(record);
    if (outcome.status != STATUS_ABORTED)
        say("execution %" PRIu32 " had ended already: %s", id, status_name(outcome.status));
    return 0;
}

/* Prints the stored output of one execution. With --json, appends it to `list` instead. Returns as a verb
 * does. */
static int replay_log(const Options *options, Connection *connection, uint32_t id, json_t *list,
                      Error *error) {
    auto_json json_t *record = NULL;
    auto_printer Printer printer;

    printer_init(&printer, options->json);
    int r = client_replay(connection, id, &printer.follower, &record, error);
    if (r < 0 && printer_write_failed(&printer))
        return printer_finish(&printer, connection->name, NULL, NULL);
    if (r < 0)
        return r;

    if (!options->json) {
        printer_warn_about_dropped_output(&printer);
        return 0;
    }
    json_t *object = printer_to_json(&printer, connection->name, record);
    if (json_array_append_new(list, object) < 0)
        return error_oom(error);
    return 0;
}

static int print_one_log(const Options *options, Connection *connection, Error *error) {
    auto_json json_t *list = json_array();
    uint32_t id = 0;

    int r = parse_execution_operands(options, connection, &id, error);
    if (r < 0)
        return r;
    r = replay_log(options, connection, id, list, error);
    if (r != 0)
        return r;
    return print_if_json(options, json_array_get(list, 0));
}

static int print_all_logs(const Options *options, Connection *connection, Error *error) {
    auto_json json_t *sandbox = NULL, *executions = NULL, *list = json_array();
    const json_t *execution;
    size_t i;

    int r = client_name(connection, options->operands[0], error);
    if (r < 0)
        return r;
    r = client_read_run(connection, /* ended= */ false, &sandbox, error);
    if (r < 0)
        return r;
    r = run_read_executions(connection->run, sandbox, &executions, error);
    if (r < 0)
        return r;

    json_array_foreach (executions, i, execution) {
        uint32_t id = (uint32_t)strtoul(json_get_text(execution, "id", ""), NULL, 10);
        r = replay_log(options, connection, id, list, error);
        if (r != 0)
            return r;
    }
    return print_if_json(options, list);
}

int verb_logs(const Options *options, Connection *connection, Error *error) {
    if (options->operand_count == 2)
        return print_one_log(options, connection, error);
    return print_all_logs(options, connection, error);
}
