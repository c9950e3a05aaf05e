#include "envd-process-table.h"

#include "access.h"
#include "client-process-list.h"
#include "connect-call.h"

/* envd remembers a process for this long after its end. */
#define RECENT_SECONDS 30
#define RECENT_EXECUTIONS_MAX 1000

typedef struct Selector {
    json_int_t pid;
    const char *tag; /* If this is NULL, the pid selects. */
} Selector;

static int read_selector(const json_t *message, Selector *ret, Error *error) {
    *ret = (Selector){0};
    int r = connect_unpack(message, error, "{s:{s?I,s?s}}", "process", "pid", &ret->pid, "tag", &ret->tag);
    if (r < 0)
        return r;
    if (ret->tag && ret->tag[0] == '\0')
        return refuse(error, "bad_request", "a process's tag must not be empty");
    return 0;
}

/* A call to the interpreter or to a kept shell has the pid of a process that it does not own. */
static bool is_command(const json_t *execution) {
    if (json_object_get(execution, "context") || json_object_get(execution, "shell"))
        return false;
    return json_get_number(execution, "pid", 0) > 0;
}

static bool is_selected(const Selector *selector, const json_t *execution, const char *tag_member) {
    if (!is_command(execution))
        return false;
    if (selector->tag)
        return str_equal(selector->tag, json_get_text(execution, tag_member, ""));
    return (uint64_t)selector->pid == json_get_number(execution, "pid", 0);
}

static int list_running(Call *call, json_t **ret, Error *error) {
    /* A list alone would also succeed for a paused sandbox, and would not wake one. */
    int r = access_connect(call, error);
    if (r < 0)
        return r;
    return client_list_processes(&call->request.target.connection, ret, error);
}

static int refuse_selector(const Selector *selector, Error *error) {
    if (selector->tag)
        return refuse(error, "no_execution", "no running process has the tag '%.256s'", selector->tag);
    return refuse(error, "no_execution", "no running process has the pid %" JSON_INTEGER_FORMAT,
                  selector->pid);
}

/* These two return 1 with the newest process that is selected, or 0. */

static int find_running(Call *call, const Selector *selector, GuestProcess *ret, Error *error) {
    auto_json json_t *records = NULL;

    int r = list_running(call, &records, error);
    if (r < 0)
        return r;
    for (size_t i = json_array_size(records); i > 0; i--) {
        const json_t *record = json_array_get(records, i - 1);
        if (!is_selected(selector, record, "user_tag"))
            continue;
        *ret = (GuestProcess){
            .id = {call->sandbox.id, (uint32_t)strtoul(json_get_text(record, "id", ""), NULL, 10)},
            .pid = json_get_number(record, "pid", 0),
            .has_terminal = json_get_flag(record, "terminal"),
        };
        return 1;
    }
    return 0;
}

static bool has_just_ended(const json_t *execution) {
    double ended = json_number_value(json_object_get(execution, "created")) +
                   json_number_value(json_object_get(execution, "duration_seconds"));

    /* A process that has exited is not listed, and its record says this until its last output has come. */
    if (str_equal(json_get_text(json_object_get(execution, "outcome"), "status", ""), "running"))
        return true;
    return ended + RECENT_SECONDS >= (double)now(CLOCK_REALTIME) / SECOND;
}

static int find_ended(Call *call, const Selector *selector, GuestProcess *ret, Error *error) {
    auto_json json_t *page = NULL;
    const json_t *execution;
    size_t i;

    int r = execution_list(&call->request, call->sandbox.id, &(Page){.limit = RECENT_EXECUTIONS_MAX}, &page,
                           error);
    if (r < 0)
        return r;
    json_array_foreach (json_object_get(page, "data"), i, execution) {
        if (!is_selected(selector, execution, "tag") || !has_just_ended(execution))
            continue;
        *ret = (GuestProcess){
            .id = execution_id(call->sandbox.id, json_get_text(execution, "id", EXECUTION_ID_PREFIX)),
            .pid = json_get_number(execution, "pid", 0),
        };
        return 1;
    }
    return 0;
}

static int find(Call *call, const json_t *message, bool may_have_ended, GuestProcess *ret, Error *error) {
    Selector selector;

    int r = read_selector(message, &selector, error);
    if (r < 0)
        return r;
    r = find_running(call, &selector, ret, error);
    if (r == 0 && may_have_ended)
        r = find_ended(call, &selector, ret, error);
    return r == 0 ? refuse_selector(&selector, error) : r;
}

int process_find(Call *call, const json_t *message, GuestProcess *ret, Error *error) {
    return find(call, message, /* may_have_ended= */ false, ret, error);
}

int process_find_recent(Call *call, const json_t *message, GuestProcess *ret, Error *error) {
    return find(call, message, /* may_have_ended= */ true, ret, error);
}

/* The list */

/* Gives the variables that the client has set, without those that this front adds to every command. */
static json_t *describe_variables(const Call *call, const json_t *record) {
    json_t *variables = json_object();
    const json_t *assignment;
    size_t i;

    json_array_foreach (json_object_get(record, "environment"), i, assignment) {
        const char *text = json_string_value(assignment) ?: "";
        const char *equals = strchr(text, '=');

        auto_free char *name = equals ? strndup(text, (size_t)(equals - text)) : NULL;
        if (name && !json_object_get(call->sandbox.variables, name))
            json_object_set_new(variables, name, json_string(equals + 1));
    }
    return variables;
}

/* A supervisor keeps no argv that is very long, but a record always has the start of its command. */
static json_t *describe_config(const Call *call, const json_t *record) {
    const json_t *argv = json_object_get(record, "argv");
    const char *program = json_string_value(json_array_get(argv, 0)) ?: json_get_text(record, "command", "");
    json_t *arguments = json_array();

    for (size_t i = 1; i < json_array_size(argv); i++)
        json_array_append_new(arguments, json_string(json_string_value(json_array_get(argv, i)) ?: ""));

    const char *folder = json_get_text(record, "cwd", ".");
    return json_pack("{s:s,s:o,s:o,s:s*}", "cmd", program, "args", arguments, "envs",
                     describe_variables(call, record), "cwd", str_equal(folder, ".") ? NULL : folder);
}

int envd_list_processes(Call *call, Error *error) {
    auto_json json_t *message = NULL, *records = NULL, *processes = json_array();
    const json_t *record;
    size_t i;

    int r = connect_read_request(call, &message, error);
    if (r < 0)
        return r;
    r = list_running(call, &records, error);
    if (r < 0)
        return r;

    json_array_foreach (records, i, record) {
        if (!is_command(record))
            continue;
        json_t *process =
            json_pack("{s:I,s:s*,s:o}", "pid", (json_int_t)json_get_number(record, "pid", 0), "tag",
                      json_get_text(record, "user_tag", NULL), "config", describe_config(call, record));
        if (json_array_append_new(processes, process) < 0)
            return error_oom(error);
    }
    return connect_reply(call, json_pack("{s:O}", "processes", processes), error);
}
