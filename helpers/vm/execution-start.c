/* Checks an `exec` request, and turns it into a START frame and an execution. */
#include "execution-start.h"

#include "agent-features.h"
#include "context-table.h"
#include "control-requests.h"
#include "environment.h"
#include "execution-history.h"
#include "execution-record.h"
#include "execution-token.h"
#include "format.h"
#include "main-command.h"
#include "owning-client.h"
#include "paths.h"
#include "sandbox-spec.h"
#include "shell-table.h"

static int read_command(const json_t *request, char ***argv, Error *error) {
    int r = json_to_strv(json_object_get(request, "argv"), argv);
    if (r == -E2BIG)
        return request_refuse(error, "bad_request", "the command has more than the limit of 8192 arguments");
    if (r < 0 || !*argv)
        return request_refuse(error, "bad_request", "the request has no command");

    if (json_get_flag(request, "eval") && json_object_get(request, "rows"))
        return request_refuse(error, "bad_request", "the interpreter runs with no terminal");
    if (json_get_flag(request, "from_home"))
        return agent_require_feature(LINK_FEATURE_HOME, error);
    if (json_get_flag(request, "wait_for_output"))
        return agent_require_feature(LINK_FEATURE_PROCESS, error);
    return 0;
}

/* Returns NULL unless the request is a call to a kept shell. */
static const char *shell_of(const json_t *request) {
    if (!json_object_get(request, "shell"))
        return NULL;
    return json_get_text(request, "shell", "");
}

static int check_shell_call(const json_t *request, Error *error) {
    if (!shell_of(request))
        return 0;
    if (json_get_flag(request, "eval") || json_object_get(request, "rows"))
        return request_refuse(error, "bad_request", "a kept shell runs bash, with no terminal");
    int r = agent_require_feature(LINK_FEATURE_SHELL, error);
    if (r < 0)
        return r;
    return shells_check_room(shell_of(request), error);
}

static int check_context_call(const json_t *request, Error *error) {
    if (json_get_flag(request, "eval"))
        return contexts_check_call(request, error);
    if (json_object_get(request, "context") || json_object_get(request, "language"))
        return request_refuse(error, "bad_request", "only an eval has a context or a language");
    return 0;
}

/* A foreground client is told the ending even on a full disk. A detached command's would be lost. */
static int reserve_record(uint32_t id, const json_t *request, Error *error) {
    int r = execution_reserve_record(id);
    if (r >= 0 || !json_get_flag(request, "detach"))
        return 0;
    error_system(error, r, "the host cannot keep a detached command's record");
    return error_reason(error, r, r == -ENOSPC || r == -EDQUOT ? "no_space" : "host_error");
}

static int read_options(const json_t *request, ChannelOptions *ret, Error *error) {
    usec_t timeout = json_get_limit(request, "timeout_usec", setting_number(KEY_TIMEOUT));

    if (timeout > setting_number(KEY_MAX_TIMEOUT)) {
        const char *origin = sandbox_spec()->settings.of[KEY_MAX_TIMEOUT].origin;
        error_set(error, ERANGE,
                  "--timeout %s: above this host's ceiling; ask for less, or raise MaxTimeout=%s in %s",
                  format_time(timeout).text, setting_text(KEY_MAX_TIMEOUT), origin ?: SBX_HOST_CONF);
        snprintf(error->setting, sizeof error->setting, "%s", key_name(KEY_TIMEOUT));
        return error_reason(error, ERANGE, "over_limit");
    }
    *ret = (ChannelOptions){
        .kind = json_get_flag(request, "eval") ? CHANNEL_EVAL : CHANNEL_COMMAND,
        .timeout = timeout,
        .terminal = json_get_number(request, "rows", 0) > 0,
        .outlasts_default_ttl = json_object_get(request, "timeout_usec") || setting_was_asked(KEY_TIMEOUT),
    };
    return 0;
}

/* The sandbox's environment is kept on the host, and goes to the guest with each command. The request's
 * own variables and its token are added to `own`, which may be the same list. */
static int build_environment(const json_t *request, char ***environment, char ***own, Error *error) {
    auto_strv char **overrides = NULL;

    int r = json_to_strv(json_object_get(request, "environment"), &overrides);
    if (r < 0)
        return request_refuse(error, "bad_request", "the request is malformed");
    r = environment_merge(environment, sandbox_spec()->settings.of[KEY_ENVIRONMENT].list, error);
    if (r < 0)
        return error_reason(error, r, "bad_request");
    r = environment_merge(own, overrides, error);
    if (r < 0)
        return error_reason(error, r, "bad_request");
    return execution_token_take(own, error);
}

static const char *user_of(const json_t *request) {
    if (json_get_flag(request, "eval"))
        return context_user(request) ?: setting_text(KEY_USER);
    return json_get_text(request, "user", setting_text(KEY_USER));
}

/* It adds no field if it fails. */
static int build_start_fields(const json_t *request, char *const *argv, Fields *start, Error *error) {
    const json_t *cwd = json_object_get(request, "cwd");
    const char *shell = shell_of(request);
    bool has_context = json_get_flag(request, "eval") && agent_has_feature(LINK_FEATURE_CONTEXTS);
    bool outlives_call = shell || has_context;
    auto_strv char **environment = NULL, **call_environment = NULL;
    auto_free char *folder = NULL;
    int r;

    if (cwd) {
        r = json_to_bytes(cwd, &folder);
        if (r < 0)
            return request_refuse(error, "bad_request", "the request is malformed");
    }
    /* A shell or a context keeps the sandbox's variables, and has a request's own for that call alone. */
    r = build_environment(request, &environment, outlives_call ? &call_environment : &environment, error);
    if (r < 0)
        return r;

    STRV_EACH (argument, argv)
        fields_add(start, "arg", *argument);
    fields_add_number(start, "eval", json_get_flag(request, "eval"));
    STRV_EACH (assignment, environment)
        fields_add(start, "env", *assignment);
    fields_add(start, "user", user_of(request));
    /* A shell or a context starts in the sandbox's folder, so that a call's bad folder fails only that call.
     */
    fields_add(start, "cwd", folder && !outlives_call ? folder : setting_text(KEY_WORKING_DIRECTORY));
    fields_add_number(start, "rows", json_get_number(request, "rows", 0));
    fields_add_number(start, "columns", json_get_number(request, "columns", 0));
    if (agent_has_feature(LINK_FEATURE_PROCESS))
        fields_add_number(start, "report_pid", 1);
    if (json_get_flag(request, "wait_for_output"))
        fields_add_number(start, "wait_for_output", 1);
    if (json_get_flag(request, "hint_on_success"))
        fields_add_number(start, "always_no_route", 1);
    if (json_get_flag(request, "from_home"))
        fields_add_number(start, "from_home", 1);
    if (!outlives_call)
        return 0;

    if (has_context)
        contexts_add_start_fields(request, start);
    fields_add(start, "shell", shell);
    fields_add(start, "call_cwd", folder);
    STRV_EACH (assignment, call_environment)
        fields_add(start, "call_env", *assignment);
    return 0;
}

static bool is_main_command(const json_t *request) {
    if (!sandbox_is_for_one_command() || main_command_has_started())
        return false;
    return json_get_flag(request, "main");
}

int execution_start(const json_t *request, Channel **ret, Error *error) {
    uint32_t id = execution_history_last_id() + 1;
    auto_strv char **argv = NULL;
    ChannelOptions options = {0};
    Fields start = {0};
    Channel *channel;

    int r = read_command(request, &argv, error);
    if (r < 0)
        return r;
    r = check_shell_call(request, error);
    if (r < 0)
        return r;
    r = check_context_call(request, error);
    if (r < 0)
        return r;
    r = reserve_record(id, request, error);
    if (r < 0)
        return r;
    r = read_options(request, &options, error);
    if (r < 0)
        return r;
    ON_EXIT(execution_free) Execution *execution = execution_new(id, is_main_command(request));
    if (!execution)
        return error_oom(error);
    r = build_start_fields(request, argv, &start, error);
    if (r < 0)
        return r;

    options.execution = execution;
    r = channel_start(&options, &start, &channel, error);
    if (r < 0)
        return r;
    execution = NULL;

    execution_history_set_last_id(id);
    if (json_get_flag(request, "has_secrets"))
        sandbox_note_secrets();
    const char *context = json_get_flag(request, "eval") ? contexts_on_call(request) : NULL;
    if (shell_of(request))
        shells_on_call(shell_of(request), user_of(request));
    execution_on_started(channel, argv, request, context);
    *ret = channel;
    return 0;
}
