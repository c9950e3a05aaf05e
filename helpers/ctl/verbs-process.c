/* The verbs for a sandbox's running processes and kept shells: kill, ps, shell list and shell close. */
#include "verbs-process.h"

#include "client-process-list.h"
#include "client-process.h"
#include "client-wake.h"
#include "show-values.h"
#include "signal-name.h"
#include "verb-errors.h"
#include "verb-output.h"
#include "verbs-execution.h"

#define PROCESS_ROW "%-5s %-8s %-12s %s\n"
#define SHELL_ROW "%-*s %-12s %s\n"

static int parse_signal_order(const Options *options, SignalOrder *order, Error *error) {
    const char *whom = options->kill_whom ?: "all";

    if (!str_equal(whom, "all") && !str_equal(whom, "main"))
        return bad_usage(error, "--kill-whom %.64s: write all or main", whom);
    order->main_only = str_equal(whom, "main");

    int signal = signal_from_text(options->signal ?: "TERM", error);
    if (signal < 0)
        return error_prefix(error, signal, "--signal");
    order->signal = signal;
    return 0;
}

int verb_kill(const Options *options, Connection *connection, Error *error) {
    auto_json json_t *record = NULL;
    SignalOrder order = {0};

    int r = parse_execution_operands(options, connection, &order.execution, error);
    if (r < 0)
        return r;
    r = parse_signal_order(options, &order, error);
    if (r < 0)
        return r;
    r = client_connect_for_execution(connection, order.execution, error);
    if (r >= 0)
        r = client_signal(connection, &order, &record, error);
    else if (r == -ESHUTDOWN)
        r = client_signal_when_gone(connection, order.execution, &record, error);
    if (r < 0)
        return r;

    bool was_sent = r > 0;
    if (!was_sent && !options->json)
        say("execution %" PRIu32 " had ended already", order.execution);
    if (json_object_set_new(record, "sent", json_boolean(was_sent)) < 0)
        return error_oom(error);
    return print_if_json(options, record);
}

int verb_ps(const Options *options, Connection *connection, Error *error) {
    auto_json json_t *processes = NULL;
    const json_t *process;
    size_t i;

    int r = client_name(connection, options->operands[0], error);
    if (r < 0)
        return r;
    r = client_list_processes(connection, &processes, error);
    if (r < 0)
        return r;
    if (options->json)
        return print_json(processes);

    printf(PROCESS_ROW, "ID", "PID", "SHELL", "COMMAND");
    json_array_foreach (processes, i, process)
        printf(PROCESS_ROW, show(process, "id").text, show_count(process, "pid").text,
               show(process, "shell").text, show(process, "command").text);
    return 0;
}

int verb_shell_list(const Options *options, Connection *connection, Error *error) {
    auto_json json_t *shells = NULL;
    const json_t *shell;
    size_t i;

    int r = client_name(connection, options->operands[0], error);
    if (r < 0)
        return r;
    r = client_list_shells(connection, &shells, error);
    if (r < 0)
        return r;
    if (options->json)
        return print_json(shells);

    int width = name_column_width(shells);
    printf(SHELL_ROW, width, "NAME", "USER", "EXECUTION");
    json_array_foreach (shells, i, shell)
        printf(SHELL_ROW, width, show(shell, "name").text, show(shell, "user").text,
               show(shell, "execution").text);
    return 0;
}

int verb_shell_close(const Options *options, Connection *connection, Error *error) {
    const char *name = options->operands[1];

    int r = client_name(connection, options->operands[0], error);
    if (r < 0)
        return r;
    r = client_connect_awake(connection, error);
    if (r < 0)
        return r;
    r = client_close_shell(connection, name, error);
    if (r < 0)
        return r;

    bool was_open = r > 0;
    if (!was_open && !options->json)
        say("%s has no shell %s; sbxctl shell list %s shows the ones that are open", connection->name, name,
            connection->name);
    auto_json json_t *answer = json_pack("{s:s,s:b}", "name", name, "closed", was_open);
    return print_if_json(options, answer);
}
