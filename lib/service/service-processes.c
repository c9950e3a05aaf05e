/* Signalling the executions in a tenant's sandboxes, and using their kept shells. */
#include "service-processes.h"

#include "client-process-list.h"
#include "client-process.h"
#include "signal-name.h"

int execution_signal(Request *request, ExecutionId id, const json_t *order, json_t **ret, Error *error) {
    auto_json json_t *record = NULL;

    int signal = signal_from_text(json_get_text(order, "signal", "TERM"), error);
    if (signal < 0) {
        int r = refuse(error, "bad_request", "is not a signal; write a name such as TERM, or a number to %d",
                       SIGNAL_MAX);
        return blame_member(&request->blame, "signal", r);
    }

    SignalOrder signal_order = {
        .execution = id.number,
        .signal = signal,
        .main_only = str_equal(json_get_text(order, "whom", "all"), "main"),
    };
    int r = target_find_for_execution(request, id.sandbox, id.number, error);
    if (r >= 0)
        r = client_signal(&request->target.connection, &signal_order, &record, error);
    else if (r == -ESHUTDOWN)
        r = client_signal_when_gone(&request->target.connection, id.number, &record, error);
    if (r < 0)
        return r;
    return execution_describe_fully(request, record, ret, error);
}

int shell_start_call(Request *request, ShellId id, const json_t *order, json_t **ret, Error *error) {
    auto_json json_t *call =
        json_pack("{s:s,s:[O]}", "shell", id.name, "command", json_object_get(order, "text"));

    if (json_object_update_missing(call, (json_t *)order) < 0)
        return error_oom(error);
    return execution_start(request, id.sandbox, call, ret, error);
}

static json_t *describe_shell(const json_t *shell) {
    const char *running = json_get_text(shell, "execution", NULL);
    json_t *created = describe_seconds(shell, "started_usec") ?: json_integer(0);

    /* clang-format off */
    return json_pack("{s:s,s:s,s:s,s:o,s:o?}",
        "id", json_get_text(shell, "name", ""),
        "object", "shell",
        "user", json_get_text(shell, "user", ""),
        "created", created,
        "execution", running ? json_sprintf(EXECUTION_ID_PREFIX "%s", running) : NULL);
    /* clang-format on */
}

int shell_list(Request *request, const char *sandbox, const Page *page, json_t **ret, Error *error) {
    auto_json json_t *shells = NULL, *described = json_array();

    int r = target_find(request, sandbox, error);
    if (r < 0)
        return r;
    r = client_list_shells(&request->target.connection, &shells, error);
    if (r < 0)
        return r;

    for (size_t i = 0; i < json_array_size(shells); i++)
        if (json_array_append_new(described, describe_shell(json_array_get(shells, i))) < 0)
            return error_oom(error);
    return describe_page_of_all(page, described, ret, &request->blame, error);
}

int shell_close(Request *request, ShellId id, Error *error) {
    int r = target_find_and_connect(request, id.sandbox, error);
    if (r < 0)
        return r;
    r = client_close_shell(&request->target.connection, id.name, error);
    return r < 0 ? r : 0;
}
