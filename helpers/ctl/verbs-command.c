/* The verbs that start an execution in a sandbox: run, exec and eval. */
#include "verbs-command.h"

#include "caller-terminal.h"
#include "client-claim.h"
#include "client-files.h"
#include "client-launch.h"
#include "client-process.h"
#include "client-results.h"
#include "client-volume.h"
#include "client-wake.h"
#include "eval-report.h"
#include "execution-printer.h"
#include "format.h"
#include "output-folder.h"
#include "report.h"
#include "start-sandbox.h"
#include "verb-errors.h"
#include "verb-output.h"
#include "verbs-volume.h"

/* The supervisor checks the name. A NULL name adds nothing. */
static int add_name(json_t *request, const char *member, const char *name) {
    if (name && json_object_set_new(request, member, json_lossy(name, strlen(name))) < 0)
        return -ENOMEM;
    return 0;
}

/* Adds the options that apply to this execution only. */
static int add_process_options(const Options *options, json_t *request) {
    const Setting *user = &options->settings.of[KEY_USER];
    const Setting *cwd = &options->settings.of[KEY_WORKING_DIRECTORY];
    const Setting *timeout = &options->settings.of[KEY_TIMEOUT];

    if (json_object_set_new(request, "environment", json_from_strv(options->environment)) < 0)
        return -ENOMEM;
    if (user->text && json_object_set_new(request, "user", json_string(user->text)) < 0)
        return -ENOMEM;
    if (cwd->asked && json_object_set_new(request, "cwd", json_bytes(cwd->text)) < 0)
        return -ENOMEM;
    if (add_name(request, "shell", options->shell) < 0)
        return -ENOMEM;
    if (add_name(request, "context", options->context) < 0)
        return -ENOMEM;
    if (add_name(request, "language", options->language) < 0)
        return -ENOMEM;
    if (options->wait_for_output && json_object_set_new(request, "wait_for_output", json_true()) < 0)
        return -ENOMEM;
    if (!timeout->asked)
        return 0;
    if (json_object_set_new(request, "timeout_usec", json_integer((json_int_t)timeout->number)) < 0)
        return -ENOMEM;
    return 0;
}

static int add_terminal_size(json_t *request) {
    unsigned rows, columns;

    caller_terminal_size(&rows, &columns);
    json_t *size = json_pack("{s:i,s:i}", "rows", rows, "columns", columns);
    if (json_object_update_new(request, size) < 0)
        return -ENOMEM;
    return 0;
}

/* Returns the arguments of the supervisor's "exec" request, or NULL when memory ran out.
 *
 * `is_main` is for `sbxctl run`. Its user, environment and other options have already become the sandbox's
 * own, so the request does not repeat them. */
static json_t *make_exec_request(const Options *options, bool is_main) {
    bool is_eval = !options->command;
    bool has_secrets = options->secrets != NULL;
    bool wants_results = !is_main && options->results;

    json_t *argv = json_from_strv(is_eval ? (char *[]){"eval", NULL} : options->command);
    auto_json json_t *request =
        json_pack("{s:o,s:b,s:b,s:b,s:b,s:b}", "argv", argv, "eval", is_eval, "has_secrets", has_secrets,
                  "main", is_main, "detach", options->detach, "wants_results", wants_results);
    if (options->tty && add_terminal_size(request) < 0)
        return NULL;
    if (!is_main && add_process_options(options, request) < 0)
        return NULL;
    return TAKE(request);
}

static int start_execution(const Options *options, bool is_main, Connection *connection, json_t **ret_reply,
                           Error *error) {
    json_t *request = make_exec_request(options, is_main);
    if (!request)
        return error_oom(error);

    /* Once the request has been sent, cancelling the execution takes its id. So Ctrl-C has no effect until
     * the reply has arrived. */
    int interrupt = client_set_interrupt(-1);
    int r = client_exec(connection, request, ret_reply, error);
    client_set_interrupt(interrupt);
    return r;
}

static int choose_input(const Options *options) {
    return options->no_stdin ? -1 : STDIN_FILENO;
}

static json_t *make_record(uint32_t id, const Outcome *outcome) {
    json_t *record = json_pack("{s:s}", "id", format_count(id).text);
    return outcome_to_json(outcome, record);
}

/* Starts the execution, passes its input and output on until it ends, and returns its record. */
static int run_execution(const Options *options, bool is_main, Connection *connection, Printer *printer,
                         json_t **ret_record, Error *error) {
    auto_json json_t *reply = NULL;

    int r = client_check_results(connection, &options->settings, error);
    if (r < 0)
        return r;
    r = start_execution(options, is_main, connection, &reply, error);
    if (r < 0)
        return r;
    uint32_t id = (uint32_t)json_get_number(reply, "id", 0);

    if (options->tty && options->no_stdin)
        printer_end_terminal_input(printer);
    else if (options->tty)
        printer_use_terminal(printer);
    r = client_follow(connection, id, &printer->follower, ret_record, error);
    caller_terminal_restore();
    if (r >= 0)
        return 0;

    /* Turn the failure into a record, so that the output that has been collected is still printed. */
    Outcome outcome = client_explain(connection, r, error);
    /* This command has started, so a pause does not drop it. */
    if (str_equal(outcome.why.reason, "paused"))
        outcome = outcome_paused(connection->name);
    *ret_record = make_record(id, &outcome);
    if (!*ret_record)
        return error_oom(error);
    return 0;
}

/* A command that succeeded still counts as a failure if what it wrote did not all reach its volumes. */
static int finish_with_volumes(Printer *printer, Connection *connection, json_t *record, json_t *results) {
    Error error = {0};

    bool flushed = client_close_volume(connection, &error) >= 0;
    json_object_set_new(record, "volumes_flushed", json_boolean(flushed));
    int code = printer_finish(printer, connection->name, record, results);
    if (flushed)
        return code;
    if (!printer->json)
        say("%s", error.message);
    return code == 0 ? EXIT_SBX_FAILED : code;
}

static int run_in_new_sandbox(const Options *options, int results_folder, Connection *connection,
                              Error *error) {
    auto_json json_t *record = NULL, *results = NULL;
    auto_printer Printer printer;

    printer_init_foreground(&printer, options->json, choose_input(options));
    int r = start_sandbox_for_one_command(options, connection, error);
    if (r < 0)
        return r;
    r = run_execution(options, /* is_main= */ true, connection, &printer, &record, error);
    if (r < 0)
        return r;

    if (results_folder >= 0) {
        results = client_fetch_results(connection, results_folder, &options->settings, NULL);
        client_release(connection, json_incref(results));
    }
    if (asks_for_writable_volume(options))
        return finish_with_volumes(&printer, connection, record, results);
    return printer_finish(&printer, connection->name, record, results);
}

int verb_run(const Options *options, Connection *connection, Error *error) {
    auto_close int results_folder = -1;

    int r = output_folder_open("--results", options->results, &results_folder, error);
    if (r < 0)
        return r;
    r = run_in_new_sandbox(options, results_folder, connection, error);
    stop_started_sandbox(connection);
    return r;
}

static int exec_detached(const Options *options, Connection *connection, Error *error) {
    auto_json json_t *reply = NULL, *record = NULL;

    int r = start_execution(options, /* is_main= */ false, connection, &reply, error);
    if (r < 0)
        return r;
    if (!options->json) {
        printf("%" PRIu64 "\n", json_get_number(reply, "id", 0));
        return 0;
    }
    r = client_await_pid(connection, reply, &record, error);
    if (r < 0)
        return r;

    /* The object has the same members as that of a finished execution, with empty output. */
    auto_printer Printer printer;
    printer_init(&printer, /* json= */ true);
    auto_json json_t *object = printer_to_json(&printer, connection->name, record);
    return print_json(object);
}

/* Copies the results if the caller asked for them, prints the ending, and returns the exit code. */
static int finish_execution(const Options *options, Connection *connection, Printer *printer, json_t *record,
                            int results_folder) {
    auto_json json_t *results = NULL;

    if (results_folder >= 0)
        results = client_fetch_results(connection, results_folder, &options->settings, NULL);
    return printer_finish(printer, connection->name, record, results);
}

int verb_exec(const Options *options, Connection *connection, Error *error) {
    auto_close int results_folder = -1;
    auto_json json_t *record = NULL;

    if (options->detach && options->results)
        return bad_usage(error,
                         "--detach returns before there are any --results; fetch them later with sbxctl cp "
                         "or sbxctl stop --results");
    int r = client_name(connection, options->operands[0], error);
    if (r < 0)
        return r;
    r = output_folder_open("--results", options->results, &results_folder, error);
    if (r < 0)
        return r;
    r = client_connect_awake(connection, error);
    if (r < 0)
        return r;
    if (options->detach)
        return exec_detached(options, connection, error);

    auto_printer Printer printer;
    printer_init_foreground(&printer, options->json, choose_input(options));
    r = run_execution(options, /* is_main= */ false, connection, &printer, &record, error);
    if (r < 0)
        return r;
    return finish_execution(options, connection, &printer, record, results_folder);
}

int verb_eval(const Options *options, Connection *connection, Error *error) {
    auto_close int results_folder = -1, figures_folder = -1;
    auto_json json_t *record = NULL;

    if (options->stream && !options->json)
        return bad_usage(error, "--stream needs --json; as text, the outputs are always printed at once");
    int r = client_name(connection, options->operands[0], error);
    if (r < 0)
        return r;
    r = output_folder_open("--results", options->results, &results_folder, error);
    if (r < 0)
        return r;
    r = output_folder_open("--figures", options->figures, &figures_folder, error);
    if (r < 0)
        return r;
    r = client_connect_awake(connection, error);
    if (r < 0)
        return r;

    auto_printer Printer printer;
    printer_init_foreground(&printer, options->json, choose_input(options));
    if (!options->json)
        printer.show_output = eval_print_output;
    else if (options->stream)
        printer.show_output = eval_print_output_as_json;
    r = run_execution(options, /* is_main= */ false, connection, &printer, &record, error);
    if (r < 0)
        return r;
    report_add_to_record(record, printer_collected(&printer, STREAM_REPORT));

    /* If a figure cannot be written, the rest of the report is still printed, and that error comes last. */
    int figures_result = 0;
    if (figures_folder >= 0)
        figures_result = eval_write_figures(figures_folder, options->figures, record, error);
    if (!options->json)
        eval_print_report(record, figures_folder >= 0);
    int code = finish_execution(options, connection, &printer, record, results_folder);
    if (figures_result >= 0)
        return code;
    say("%s", error->message);
    return code == 0 ? EXIT_SBX_FAILED : code;
}
