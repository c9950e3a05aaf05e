/* The tool `query_source`.
 *
 * The request is sent from inside the guest, as any other of the sandbox's is. So it has the sandbox's
 * grants, limits and audit trail, and this process needs no way of its own to the broker. */
#include "tool-source.h"

#include "client-listen.h"
#include "data-source.h"
#include "tool-endings.h"
#include "tool-execution.h"

#define EXIT_REFUSED 22
#define EXIT_UNAVAILABLE 23

/* It takes the method, the path and the size of the body, which is its standard input. It needs only bash and
 * cat, so that it works in any image that has a shell. The broker sends a reply to HTTP/1.0 whole, with no
 * chunks. */
static const char request_script[] =
    "exec 3<>/dev/tcp/proxy.internal/80 || exit 23\n"
    "printf '%s %s HTTP/1.0\\r\\nHost: proxy.internal\\r\\nAuthorization: Bearer %s\\r\\n"
    "Content-Length: %s\\r\\n\\r\\n' \"$1\" \"$2\" \"$JOB_TOKEN\" \"$3\" >&3\n"
    "cat >&3\n"
    "read -r _ status _ <&3\n"
    "while read -r header && [ ${#header} -gt 1 ]; do :; done <&3\n"
    "cat <&3\n"
    "case $status in 2*) exit 0;; 429) exit 23;; [34]*) exit 22;; *) exit 23;; esac\n";

typedef struct SourceRequest {
    const char *method;
    char *path, *body;
} SourceRequest;

static void source_request_done(SourceRequest *request) {
    free(request->path);
    free(request->body);
}

static bool is_path_of_url(const char *path) {
    for (const char *at = path; *at; at++)
        if (*at <= ' ' || *at > '~')
            return false;
    return path[0] == '/';
}

static int check_arguments(const json_t *arguments, Error *error) {
    const char *source = json_get_text(arguments, "source", NULL),
               *path = json_get_text(arguments, "path", NULL);
    bool has_sql = json_object_get(arguments, "sql"), has_name = json_object_get(arguments, "query_name");

    if (!source && json_object_size(arguments) > 0)
        return tool_refuse(error, "source is missing; a call with no arguments lists the sources");
    if (source && !data_source_name_valid(source))
        return tool_refuse(error, "source is not a source's name; a call with no arguments lists them");
    if (has_sql + has_name + (path != NULL) > 1)
        return tool_refuse(error, "give only one of sql, query_name and path");
    if (json_array_size(json_object_get(arguments, "params")) > 0 && !has_sql && !has_name)
        return tool_refuse(error, "params needs sql or query_name");
    if (path && !is_path_of_url(path))
        return tool_refuse(error, "path must start with a slash, and be percent-encoded as in a URL");
    return 0;
}

static int build_request(const json_t *arguments, SourceRequest *request) {
    const char *source = json_get_text(arguments, "source", NULL),
               *path = json_get_text(arguments, "path", NULL);
    const char *sql = json_get_text(arguments, "sql", NULL),
               *name = json_get_text(arguments, "query_name", NULL);

    request->method = sql || name ? "POST" : "GET";
    if (sql || name) {
        auto_json json_t *body = json_pack("{s:s,s:s*,s:s*,s:O*}", "source", source, "q", sql, "name", name,
                                           "params", json_object_get(arguments, "params"));
        request->body = json_dumps(body, JSON_COMPACT);
        if (!request->body)
            return -ENOMEM;
        request->path = strdup("/invoke");
    } else if (path)
        request->path = text_format("/http/%s%s", source, path);
    else if (source)
        request->path = text_format("/sources/%s", source);
    else
        request->path = strdup("/sources");
    return request->path ? 0 : -ENOMEM;
}

/* If it cannot be found out, the broker decides. */
static bool may_have_grants(const Connection *connection) {
    auto_json json_t *machine = NULL;

    if (client_read_machine(connection->name, &machine) < 0)
        return true;
    return json_get_text(machine, "grants", "")[0] != '\0';
}

static void explain_reply(ToolCall *call, const ToolExecution *execution) {
    const Buffer *reply = &execution->output.start;
    Outcome outcome = outcome_from_json(execution->record);
    int code = outcome.status == STATUS_EXITED ? outcome.exit_code : -1;
    static const char not_granted[] = "\"not_granted\"";

    call->is_error = code != 0;
    if (code == EXIT_UNAVAILABLE)
        tool_note(call, "The source did not answer, or is busy. Your query is not at fault, unless it is too "
                        "slow. Try again in a moment, and tell the user if it lasts.");
    else if (code != EXIT_REFUSED)
        tool_explain_execution(call, execution->record, execution->timeout);
    else if (memmem(buffer_data(reply), buffer_size(reply), not_granted, strlen(not_granted)))
        tool_note(call, "Your query is not at fault. %s", call->sandbox->how_to_grant);
    else
        tool_note(call, "Your request was refused, and the reply says why. Correct it and call again. A call "
                        "with only source shows what the source allows.");
}

static int query_source(ToolCall *call, Error *error) {
    ON_EXIT(source_request_done) SourceRequest request = {0};
    auto_execution ToolExecution execution = {.call = call};

    int r = check_arguments(call->arguments, error);
    if (r < 0)
        return r;
    if (build_request(call->arguments, &request) < 0)
        return error_oom(error);
    r = tool_connect(call, error);
    if (r < 0)
        return r;
    if (!may_have_grants(call->sandbox->connection)) {
        call->is_error = true;
        tool_note(call, "The sandbox has no data sources. Your query is not at fault. %s",
                  call->sandbox->how_to_grant);
        return 0;
    }

    execution.input = request.body;
    execution.input_size = request.body ? strlen(request.body) : 0;
    json_t *exec = json_pack("{s:[s,s,s,s,s,s,o]}", "argv", "bash", "-c", request_script, "query_source",
                             request.method, request.path, json_sprintf("%zu", execution.input_size));
    r = tool_execution_run(&execution, exec, error);
    if (r < 0)
        return r;
    r = tool_execution_set_result(&execution, error);
    if (r < 0)
        return r;
    json_object_del(call->structured, "status");
    json_object_del(call->structured, "exit_code");
    explain_reply(call, &execution);
    return 0;
}

const Tool tool_query_source = {
    .name = "query_source",
    .description = "Query a database or API that the user has granted. With no arguments, list the sources. "
                   "With only source, show its tables and named queries.",
    .arguments =
        {
            {"source", MEMBER_TEXT},
            {"sql", MEMBER_TEXT, "One statement"},
            {"query_name", MEMBER_TEXT},
            {"params", MEMBER_VALUES, "Values for $1, $2..."},
            {"path", MEMBER_TEXT, "For an API: the path to GET"},
        },
    .results = {{"output", MEMBER_TEXT, .is_required = true}},
    /* A source may allow statements that write. */
    .traits = TOOL_DESTROYS | TOOL_REACHES_OUT,
    .run = query_source,
};
