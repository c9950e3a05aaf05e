#include "request-record.h"

#include "error-class.h"
#include "journal.h"
#include "rate-limit.h"

/* No caller's rate bounds the requests that have no caller, or those that are refused for their rate. Their
 * records share this limit, so that they cannot flood the journal. */
#define UNBOUNDED_RECORDS_EACH_SECOND 50

static const char *null_if_empty(const char *text) {
    return text[0] ? text : NULL;
}

static bool should_log(const Request *request, const Error *error) {
    bool has_caller = request->caller.tenant[0] != '\0';

    if (has_caller && !has_reason(error, "rate_limited"))
        return true;
    return rate_allows("", UNBOUNDED_RECORDS_EACH_SECOND);
}

void request_add_fields(Fields *fields, const Request *request, const char *peer) {
    fields_add(fields, "SBX_REQUEST", request->id);
    fields_add(fields, "SBX_PEER", peer);
    fields_add(fields, "SBX_KEY", null_if_empty(request->caller.key));
    fields_add(fields, "SBX_TENANT", null_if_empty(request->caller.tenant));
    fields_add(fields, "SBX_SANDBOX", json_get_text(request->target.row, "id", NULL));
}

static void add_fields(Fields *fields, const Request *request, const RequestRecord *record,
                       const Error *error) {
    request_add_fields(fields, request, record->peer);
    fields_add(fields, "SBX_OPERATION", record->operation ?: "-");
    fields_add(fields, "SBX_TASK", null_if_empty(request->task) ?: record->task);
    fields_add(fields, "SBX_ERROR", null_if_empty(error->reason));
    fields_add_number(fields, "SBX_HTTP_STATUS", record->status);
    fields_add_number(fields, "SBX_DURATION_USEC", record->duration);
}

void request_log(const Request *request, const RequestRecord *record, const Error *error) {
    const char *operation = record->operation ?: "-";
    const char *who = null_if_empty(request->caller.tenant) ?: record->peer;
    const char *reason = error->reason;
    unsigned status = record->status;
    Fields fields = {0};
    char summary[512];

    if (!should_log(request, error))
        return;
    add_fields(&fields, request, record, error);
    snprintf(summary, sizeof summary, "%s: %s by %s: %u%s%s", request->id, operation, who, status,
             reason[0] ? " " : "", reason);

    journal_set_run(null_if_empty(request->target.connection.name), NULL);
    /* The message is logged only for a fault of the host. Other messages may hold a caller's paths. */
    if (reason[0] && error_classify(error).status >= 500 && status >= 500)
        journal_log(EVENT_REQUEST, LOG_WARNING, &fields, "%s: %s", summary, error->message);
    else
        journal_log(EVENT_REQUEST, LOG_INFO, &fields, "%s", summary);
    journal_set_run(NULL, NULL);
}
