/* The journal's record of each request. */
#include "request-log.h"

#include "journal.h"
#include "request-record.h"

void log_call(const Call *call, usec_t duration) {
    RequestRecord record = {
        .operation = call->route.operation ? call->route.operation->id : NULL,
        .peer = call->session->peer.name,
        .task = route_text(&call->route, "task"),
        .status = call->reply.status,
        .duration = duration,
    };

    request_log(&call->request, &record, &call->error);
}

void log_tool_call(const Call *call, const char *tool, bool has_failed) {
    const Request *request = &call->request;
    Fields fields = {0};

    request_add_fields(&fields, request, call->session->peer.name);
    fields_add(&fields, "SBX_TOOL", tool);
    journal_set_run(request->target.connection.name[0] ? request->target.connection.name : NULL, NULL);
    journal_log(EVENT_TOOL, LOG_INFO, &fields, "%s: the tool %s by %s%s", request->id, tool,
                request->caller.tenant, has_failed ? ": failed" : "");
}
