/* The journal's record of each request. */
#include "request-log.h"

#include "journal.h"
#include "rate-limit.h"

/* No caller's rate bounds the requests that have no caller, or those that are refused for their rate. Their
 * records share this limit, so that they cannot flood the journal. */
#define UNBOUNDED_RECORDS_EACH_SECOND 50

static const char *null_if_empty(const char *text) {
    return text[0] ? text : NULL;
}

static bool should_log(const Call *call) {
    bool has_caller = call->request.caller.tenant[0] != '\0';

    if (has_caller && !has_reason(&call->error, "rate_limited"))
        return true;
    return rate_allows("", UNBOUNDED_RECORDS_EACH_SECOND);
}

static void add_caller_and_sandbox(Fields *fields, const Call *call) {
    const Request *request = &call->request;

    fields_add(fields, "SBX_REQUEST", request->id);
    fields_add(fields, "SBX_PEER", call->session->peer.name);
    fields_add(fields, "SBX_KEY", null_if_empty(request->caller.key));
    fields_add(fields, "SBX_TENANT", null_if_empty(request->caller.tenant));
    fields_add(fields, "SBX_SANDBOX", json_get_text(request->target.row, "id", NULL));
}

static void add_fields(Fields *fields, const Call *call, const char *operation, usec_t duration) {
    const Request *request = &call->request;

    const char *task = null_if_empty(request->task);
    if (!task)
        task = route_text(&call->route, "task");
    add_caller_and_sandbox(fields, call);
    fields_add(fields, "SBX_OPERATION", operation);
    fields_add(fields, "SBX_TASK", task);
    fields_add(fields, "SBX_ERROR", null_if_empty(call->error.reason));
    fields_add_number(fields, "SBX_HTTP_STATUS", call->reply.status);
    fields_add_number(fields, "SBX_DURATION_USEC", duration);
}

void log_call(const Call *call, usec_t duration) {
    const Request *request = &call->request;
    const char *operation = call->route.operation ? call->route.operation->id : "-";
    const char *who = null_if_empty(request->caller.tenant) ?: call->session->peer.name;
    const char *reason = call->error.reason;
    unsigned status = call->reply.status;
    Fields fields = {0};
    char summary[512];

    if (!should_log(call))
        return;
    add_fields(&fields, call, operation, duration);
    snprintf(summary, sizeof summary, "%s: %s by %s: %u%s%s", request->id, operation, who, status,
             reason[0] ? " " : "", reason);

    journal_set_run(null_if_empty(request->target.connection.name), NULL);
    /* The message is logged only for a fault of the host. Other messages may hold a caller's paths. */
    if (status >= MHD_HTTP_INTERNAL_SERVER_ERROR)
        journal_log(EVENT_REQUEST, LOG_WARNING, &fields, "%s: %s", summary, call->error.message);
    else
        journal_log(EVENT_REQUEST, LOG_INFO, &fields, "%s", summary);
    journal_set_run(NULL, NULL);
}

void log_tool_call(const Call *call, const char *tool, bool has_failed) {
    const Request *request = &call->request;
    Fields fields = {0};

    add_caller_and_sandbox(&fields, call);
    fields_add(&fields, "SBX_TOOL", tool);
    journal_set_run(null_if_empty(request->target.connection.name), NULL);
    journal_log(EVENT_TOOL, LOG_INFO, &fields, "%s: the tool %s by %s%s", request->id, tool,
                request->caller.tenant, has_failed ? ": failed" : "");
}
