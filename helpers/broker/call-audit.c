/* Writes the broker's records to the journal. Most of their text comes from a guest, so it is stripped of
 * tokens, escaped and limited in size. */
#include "call-audit.h"

#include "format.h"
#include "journal.h"
#include "text.h"

#define WORD_MAX 128
#define EXCERPT_MAX 256
/* A job's long queries are logged whole at up to this rate, and as excerpts above it. The burst is as many
 * bytes as the rate allows in that time. */
#define WHOLE_BYTES_EACH_SECOND (64 * KIB)
#define WHOLE_BURST (32 * SECOND)
/* This many rate_limited refusals a second get a record of their own. */
#define REFUSALS_LOGGED_EACH_SECOND 100

/* Tokens are hidden before the text is cut to size, because the first part of a token would not be recognised
 * as one. */
static void make_safe(const char *text, char *out, size_t size) {
    auto_free char *copy = strdup(text + strspn(text, " \t\r\n"));
    if (!copy) {
        out[0] = '\0';
        return;
    }
    token_hide(copy);
    text_escape(out, size, copy, strlen(copy));
}

/* Returns the SQL, the name of a query, or the method and path of an HTTP request. Parameters may hold
 * anything and are never logged, and the same goes for a URL's query string. */
static char *describe_request(const json_t *head) {
    if (str_equal(json_get_text(head, "op", ""), "request")) {
        const char *target = json_get_text(head, "target", "");
        return text_format("%s %.*s", json_get_text(head, "method", ""), (int)strcspn(target, "?"), target);
    }
    const char *query_name = json_get_text(head, "name", "");
    return strdup(json_get_text(head, "q", query_name));
}

static bool may_log_whole(const Call *call, size_t size) {
    if (!call->handed_over)
        return false;
    return rate_take(&call->job->log.whole_queries, size * SECOND / WHOLE_BYTES_EACH_SECOND, WHOLE_BURST);
}

/* Returns the text that it has added, which is valid until the next call. */
static const char *add_query(Fields *fields, const Call *call) {
    /* Escaping can turn each byte into four. */
    static char query[4 * BROKER_QUERY_MAX + 1];
    auto_free char *request = describe_request(call->head);

    make_safe(request ?: "", query, sizeof query);
    size_t size = strlen(query);
    if (size >= EXCERPT_MAX && !may_log_whole(call, size))
        make_safe(request ?: "", query, EXCERPT_MAX);
    fields_add_number(fields, "SBX_QUERY_BYTES", size);
    fields_add(fields, "SBX_QUERY", query);
    return query;
}

static int priority_of(const char *verdict) {
    if (str_equal(verdict, "ok"))
        return LOG_INFO;
    bool callers_fault = broker_status(verdict) < 500;
    return callers_fault ? LOG_NOTICE : LOG_WARNING;
}

void audit_report(const Call *call, const json_t *report) {
    const char *verdict = json_get_text(report, "verdict", "internal");
    uint64_t rows = json_get_number(report, "rows", 0);
    uint64_t bytes = json_get_number(report, "bytes", 0);
    uint64_t http_status = json_get_number(report, "status", 0);
    usec_t duration = now(CLOCK_MONOTONIC) - call->began;
    char source[WORD_MAX], operation[WORD_MAX], detail[KIB];
    Fields fields = {0};

    make_safe(json_get_text(call->head, "source", ""), source, sizeof source);
    make_safe(json_get_text(call->head, "op", ""), operation, sizeof operation);
    fields_add(&fields, "SBX_SOURCE", source);
    fields_add(&fields, "SBX_OPERATION", operation);
    const char *query = add_query(&fields, call);
    fields_add(&fields, "SBX_VERDICT", verdict);
    fields_add_number(&fields, "SBX_ROWS", rows);
    fields_add_number(&fields, "SBX_BYTES", bytes);
    fields_add_number(&fields, "SBX_TRUNCATED", json_get_flag(report, "truncated"));
    fields_add_number(&fields, "SBX_DURATION_USEC", duration);
    fields_add_number(&fields, "SBX_OWNER", call->job->slot.owner);
    if (http_status > 0)
        fields_add_number(&fields, "SBX_HTTP_STATUS", http_status);

    if (str_equal(verdict, "ok"))
        snprintf(detail, sizeof detail, "%" PRIu64 " rows, %s, in %s", rows, format_size(bytes).text,
                 format_time(duration).text);
    else
        make_safe(json_get_text(report, "message", ""), detail, sizeof detail);

    journal_set_run(call->job->slot.name, call->job->slot.invocation);
    journal_log(EVENT_CALL, priority_of(verdict), &fields, "Broker: %s %s%s%.200s: %s: %s", operation, source,
                query[0] ? " " : "", query, verdict, detail);
    journal_set_run(NULL, NULL);
}

void audit_answer(const Call *call, size_t size) {
    auto_json json_t *report = json_pack("{s:s,s:I}", "verdict", "ok", "bytes", (json_int_t)size);
    audit_report(call, report);
}

void audit_failure(const Call *call, const Error *error) {
    const char *verdict = error->reason[0] ? error->reason : "internal";
    auto_json json_t *report = json_pack("{s:s,s:s}", "verdict", verdict, "message", error->message);
    audit_report(call, report);
}

void audit_refusal(const Call *call, const Error *error) {
    JobLog *log = &call->job->log;
    bool above_rate = str_equal(error->reason, "rate_limited");

    if (above_rate && !rate_admit(&log->refusals, REFUSALS_LOGGED_EACH_SECOND))
        log->unlogged_refusals++;
    else
        audit_failure(call, error);
}

void audit_counted_refusals(Job *job) {
    uint64_t count = job->log.unlogged_refusals;
    Fields fields = {0};

    if (count == 0)
        return;
    fields_add(&fields, "SBX_VERDICT", "rate_limited");
    fields_add_number(&fields, "SBX_CALLS", count);
    journal_set_run(job->slot.name, job->slot.invocation);
    journal_log(EVENT_CALL, LOG_NOTICE, &fields, "Broker: %" PRIu64 " more calls: rate_limited", count);
    journal_set_run(NULL, NULL);
    job->log.unlogged_refusals = 0;
}

void audit_notice(int priority, const char *source, const char *message) {
    Fields fields = {0};

    fields_add(&fields, "SBX_SOURCE", source);
    journal_log(EVENT_BROKER, priority, &fields, "%s", message);
}
