/* The requests about a sandbox's processes and kept shells. */
#include "client-process.h"

#include "client-feature.h"
#include "client-launch.h"

int client_exec(Connection *connection, json_t *request, json_t **ret_reply, Error *error) {
    if (!request)
        return error_oom(error);
    if (json_object_get(request, "context") || json_object_get(request, "language"))
        return client_call_with_feature(connection, LINK_FEATURE_CONTEXTS, "exec", request, CALL_TIMEOUT,
                                        ret_reply, error);
    /* Every agent that knows homes can also wait for output, and its supervisor can pace it. */
    if (json_get_flag(request, "from_home") || json_get_flag(request, "paced"))
        return client_call_with_feature(connection, LINK_FEATURE_HOME, "exec", request, CALL_TIMEOUT,
                                        ret_reply, error);
    /* Every agent that has kept shells can also wait for output. */
    if (json_object_get(request, "shell"))
        return client_call_with_feature(connection, LINK_FEATURE_SHELL, "exec", request, CALL_TIMEOUT,
                                        ret_reply, error);
    if (json_get_flag(request, "wait_for_output"))
        return client_call_with_feature(connection, LINK_FEATURE_PROCESS, "exec", request, CALL_TIMEOUT,
                                        ret_reply, error);
    return client_call(connection, "exec", request, CALL_TIMEOUT, ret_reply, error);
}

static int read_stored_record(Connection *connection, uint32_t id, json_t **ret, Error *error) {
    auto_json json_t *sandbox = NULL;

    int r = client_read_run(connection, /* ended= */ false, &sandbox, error);
    if (r < 0)
        return r;
    return run_read_execution(connection->run, sandbox, id, ret, error);
}

/* Returns the pid, or 0 if it cannot be learned. */
static uint64_t ask_for_pid(Connection *connection, uint32_t id) {
    auto_json json_t *reply = NULL, *record = NULL;
    Error ignored = {0};

    json_t *arguments = json_pack("{s:I}", "id", (json_int_t)id);
    if (client_call(connection, "processes", arguments, CALL_TIMEOUT, &reply, &ignored) < 0)
        return 0;
    record = json_incref(json_array_get(json_object_get(reply, "processes"), 0));
    /* A short command may have ended already. */
    if (!record)
        (void)read_stored_record(connection, id, &record, &ignored);
    return json_get_number(record, "pid", 0);
}

/* The execution has started, so a failure to learn its pid must not look like a failure to start it. */
int client_await_pid(Connection *connection, const json_t *exec_reply, json_t **ret_record, Error *error) {
    auto_json json_t *record = json_copy(json_object_get(exec_reply, "record"));
    uint64_t pid = 0;

    if (!record)
        return error_set(error, EBADMSG, "the supervisor's reply is malformed");
    if (json_get_flag(exec_reply, "pid_follows"))
        pid = ask_for_pid(connection, (uint32_t)json_get_number(exec_reply, "id", 0));
    if (pid != 0 && json_object_set_new(record, "pid", json_integer((json_int_t)pid)) < 0)
        return error_oom(error);
    *ret_record = TAKE(record);
    return 0;
}

int client_signal(Connection *connection, const SignalOrder *order, json_t **ret_record, Error *error) {
    auto_json json_t *reply = NULL;

    json_t *arguments =
        json_pack("{s:I,s:i,s:b,s:b}", "id", (json_int_t)order->execution, "signal", order->signal,
                  "main_only", order->main_only, "ends_wait", order->ends_wait);
    LinkFeature feature = order->ends_wait ? LINK_FEATURE_HOME : LINK_FEATURE_PROCESS;
    int r = client_call_with_feature(connection, feature, "signal", arguments, CALL_TIMEOUT, &reply, error);
    if (r < 0)
        return r;

    json_t *record = json_object_get(reply, "record");
    if (record) {
        *ret_record = json_incref(record);
        return json_get_flag(reply, "sent");
    }
    r = read_stored_record(connection, order->execution, ret_record, error);
    return r < 0 ? r : 0;
}

int client_signal_when_gone(Connection *connection, uint32_t id, json_t **ret_record, Error *error) {
    auto_json json_t *record = NULL;

    if (read_stored_record(connection, id, &record, &(Error){0}) < 0)
        return client_gone(error);
    Outcome outcome = outcome_from_json(record);
    if (outcome.status == STATUS_RUNNING || str_equal(outcome.why.reason, "paused"))
        return client_gone(error);
    *error = (Error){0};
    *ret_record = TAKE(record);
    return 0;
}

int client_close_shell(Connection *connection, const char *name, Error *error) {
    auto_json json_t *reply = NULL;

    json_t *arguments = json_pack("{s:o}", "shell", json_lossy(name, strlen(name)));
    int r = client_call_with_feature(connection, LINK_FEATURE_SHELL, "close_shell", arguments, CALL_TIMEOUT,
                                     &reply, error);
    if (r < 0)
        return r;
    return json_get_flag(reply, "closed");
}
