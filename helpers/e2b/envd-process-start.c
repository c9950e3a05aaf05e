#include "envd-process-start.h"

#include "access.h"
#include "envd-process-events.h"
#include "envd-process-input.h"
#include "envd-user.h"
#include "order.h"
#include "rights.h"

#define TAG_SIZE_MAX 256
/* A command's timeout ends this long before the key's ceiling on the sandbox's life, so that a slow start
 * does not take it past that. */
#define CEILING_MARGIN (10 * SECOND)

static int add_command(const json_t *config, json_t *order, Error *error) {
    const char *program = "";
    json_t *arguments = NULL, *argument;
    size_t i;

    int r = connect_unpack(config, error, "{s:s,s?o}", "cmd", &program, "args", &arguments);
    if (r < 0)
        return r;
    if (program[0] == '\0' || (arguments && !json_is_array(arguments)))
        return refuse(error, "bad_request", "a process needs a cmd, and its args must be a list");

    auto_json json_t *command = json_pack("[s]", program);
    json_array_foreach (arguments, i, argument) {
        if (!json_is_string(argument))
            return refuse(error, "bad_request", "each of a process's args must be a string");
        if (json_array_append(command, argument) < 0)
            return error_oom(error);
    }
    return json_object_set(order, "command", command) < 0 ? error_oom(error) : 0;
}

static int add_variables(const Call *call, const json_t *config, json_t *order, Error *error) {
    auto_json json_t *variables = json_copy(call->sandbox.variables);
    json_t *own = json_object_get(config, "envs"), *value;
    const char *name;

    if (own && !json_is_object(own))
        return refuse(error, "bad_request", "a process's envs must be an object");
    json_object_foreach (own, name, value) {
        if (!json_is_string(value) || strchr(name, '='))
            return refuse(error, "bad_request", "the variable '%.64s' needs a name with no '=', and a string",
                          name);
        if (json_object_set(variables, name, value) < 0)
            return error_oom(error);
    }
    return json_object_set(order, "env", variables) < 0 ? error_oom(error) : 0;
}

/* A folder or a user that is missing shows only after a process has got its pid. envd refuses the start, and
 * a client that does not wait for the end relies on that. So the guest is asked first. */
static int check_folder(Call *call, const FileTarget *folder, Error *error) {
    auto_json json_t *entry = NULL;

    int r = access_connect(call, error);
    if (r < 0)
        return r;
    r = client_stat(&call->request.target.connection, folder, &entry, error);
    if (r < 0 && has_reason(error, "no_file"))
        return refuse(error, "bad_request", "cwd '%.800s' does not exist", folder->path);
    return r;
}

static int add_user_and_folder(Call *call, const json_t *config, json_t *order, Error *error) {
    const char *asked = "";
    GuestUser user;

    int r = connect_unpack(config, error, "{s?s}", "cwd", &asked);
    if (r < 0)
        return r;
    r = user_from_authorization(call, &user, error);
    if (r < 0)
        return r;
    FileTarget folder = user_file_target(call, &user, asked);
    bool has_defaults = asked[0] == '\0' && str_equal(user.name, call->sandbox.user);
    r = has_defaults ? 0 : check_folder(call, &folder, error);
    if (r < 0)
        return r;

    bool has_tilde = str_equal(folder.path, "~") || text_after(folder.path, "~/");
    json_t *cwd = has_tilde ? json_sprintf(".%s", folder.path + 1) : json_string(folder.path);
    r = json_object_update_new(order,
                               json_pack("{s:s,s:o,s:b}", "user", user.name, "cwd", cwd, "from_home", true));
    return r < 0 ? error_oom(error) : 0;
}

static int add_streams(const json_t *message, json_t *order, Error *error) {
    json_t *terminal = NULL;
    const char *tag = "";
    int takes_input = true;
    TerminalSize size = {0};

    int r =
        connect_unpack(message, error, "{s?o,s?s,s?b}", "pty", &terminal, "tag", &tag, "stdin", &takes_input);
    if (r < 0)
        return r;
    if (strlen(tag) > TAG_SIZE_MAX)
        return refuse(error, "bad_request", "a process's tag may have at most %d bytes", TAG_SIZE_MAX);

    /* A terminal's background jobs have it open too, and must not keep its shell from ending. */
    json_t *members = json_pack("{s:s,s:b,s:b,s:b}", "tag", tag, "stdin", takes_input, "paced", true,
                                "wait_for_output", !terminal);
    if (json_object_update_new(order, members) < 0)
        return error_oom(error);
    if (!terminal)
        return 0;

    r = terminal_size_parse(terminal, &size, error);
    if (r < 0)
        return r;
    r = json_object_set_new(order, "tty", json_pack("{s:i,s:i}", "rows", size.rows, "columns", size.columns));
    return r < 0 ? error_oom(error) : 0;
}

static usec_t time_before_ceiling(const Request *request) {
    usec_t end = rights_latest_start(request, 0), current = now(CLOCK_REALTIME);
    usec_t left = end - MIN(end, current);

    return left - MIN(CEILING_MARGIN, left / 2);
}

/* E2B has no ceiling on a timeout, and a client often sets none. So one that is too long is shortened, and
 * not refused. The message of a command that reaches it names the time. */
static int add_timeout(Call *call, usec_t asked, json_t *order, Error *error) {
    Request *request = &call->request;
    usec_t timeout = MIN(asked, ORDER_TIME_MAX);

    timeout = MIN(timeout, rights_ceiling(request, KEY_TIMEOUT));
    timeout = MIN(timeout, service_setting(request->service, KEY_MAX_TIMEOUT));
    if (timeout > time_before_ceiling(request)) {
        /* A wake starts the sandbox's life anew. */
        int r = access_connect(call, error);
        if (r < 0)
            return r;
        usec_t left = time_before_ceiling(request);
        timeout = MIN(timeout, left);
    }
    order_set(order, KEY_TIMEOUT, MAX(timeout, MSEC));
    return 0;
}

static int build_order(ConnectStream *stream, const json_t *message, json_t *order, Error *error) {
    const json_t *config = json_object_get(message, "process");

    if (!json_is_object(config))
        return refuse(error, "bad_request", "the message needs the member process");
    int r = add_command(config, order, error);
    if (r < 0)
        return r;
    r = add_variables(stream->call, config, order, error);
    if (r < 0)
        return r;
    r = add_streams(message, order, error);
    if (r < 0)
        return r;
    r = add_user_and_folder(stream->call, config, order, error);
    if (r < 0)
        return r;
    return add_timeout(stream->call, stream->timeout, order, error);
}

static int start_process(ConnectStream *stream, GuestProcess *ret, Error *error) {
    auto_json json_t *message = NULL, *order = json_object(), *execution = NULL;
    Call *call = stream->call;

    int r = connect_receive_only(stream, &message, error);
    if (r < 0)
        return r;
    r = build_order(stream, message, order, error);
    if (r < 0)
        return r;
    r = execution_start(&call->request, call->sandbox.id, order, &execution, error);
    if (r < 0)
        return r;

    *ret = (GuestProcess){
        .id = execution_id(call->sandbox.id, json_get_text(execution, "id", EXECUTION_ID_PREFIX)),
        .pid = json_get_number(execution, "pid", 0),
        .has_terminal = json_object_get(order, "tty") != NULL,
    };
    return 0;
}

/* It goes on with the connection on which the process was started or found. */
static int begin_watch(Call *call, const GuestProcess *process, Watch *watch, Error *error) {
    *watch = (Watch){.connection = &call->request.target.connection, .id = process->id.number, .paces = true};
    request_follow_hangup(&call->request);
    return watch_begin(watch, error);
}

static int stream_new_process(ConnectStream *stream, Error *error) {
    ON_EXIT(watch_done) Watch watch = {0};
    GuestProcess process = {0};

    int r = start_process(stream, &process, error);
    if (r < 0)
        return r;
    r = begin_watch(stream->call, &process, &watch, error);
    if (r < 0)
        return r;

    /* The supervisor has the timeout, so it holds even if this front is restarted. */
    stream->deadline = FOREVER;
    return process_send_events(stream, &process, &watch, error);
}

static int stream_known_process(ConnectStream *stream, Error *error) {
    ON_EXIT(watch_done) Watch watch = {0};
    auto_json json_t *message = NULL;
    GuestProcess process;

    int r = connect_receive_only(stream, &message, error);
    if (r < 0)
        return r;
    r = process_find_recent(stream->call, message, &process, error);
    if (r < 0)
        return r;
    r = begin_watch(stream->call, &process, &watch, error);
    if (r < 0)
        return r;

    watch_skip_output(&watch);
    return process_send_events(stream, &process, &watch, error);
}

int envd_start(Call *call, Error *error) {
    return connect_serve_stream(call, stream_new_process, error);
}

int envd_connect(Call *call, Error *error) {
    return connect_serve_stream(call, stream_known_process, error);
}
