#include "client-text.h"

#include "file-records.h"
#include "text.h"

/* A search ends as at its limit of matches once their records have this many bytes. */
#define MATCH_BYTES_MAX (4 * MIB)

/* Takes the record that follows the matches. */
static int add_summary(json_t *result, const Frame *record, bool was_cut, Error *error) {
    static char *const limits[] = {"matches", "time", "bytes", "memory", NULL};
    const char *stopped = frame_field(record, "stopped", NULL);
    const char *fault = frame_field(record, "bad_pattern", NULL);

    if (fault) {
        error_set(error, EINVAL, "the pattern is malformed: %.200s", fault);
        return error_reason(error, EINVAL, "bad_pattern");
    }
    if (stopped[0] != '\0' && !strv_contains(limits, stopped))
        return client_query_malformed(error);
    if (was_cut)
        stopped = "matches";

    json_t *summary = json_pack("{s:b,s:s*,s:I}", "complete", stopped[0] == '\0', "stopped_by",
                                stopped[0] ? stopped : NULL, "skipped", record_count(record, "skipped"));
    if (json_object_update_new(result, summary) < 0)
        return error_oom(error);
    return 0;
}

static int read_matches(GuestQuery *query, unsigned limit, json_t *result, Error *error) {
    json_t *matches = json_object_get(result, "matches");
    size_t bytes = 0;

    for (unsigned count = 0; count <= limit; count++) {
        Frame record;

        int r = client_query_next(query, &record, error);
        if (r <= 0)
            return r < 0 ? r : client_query_malformed(error);
        if (frame_field(&record, "stopped", NULL))
            return add_summary(result, &record, count > json_array_size(matches), error);

        bytes += record.size;
        if (bytes <= MATCH_BYTES_MAX && json_array_append_new(matches, search_match_from_record(&record)) < 0)
            break;
    }
    return client_query_malformed(error);
}

int client_search(Connection *connection, const FileTarget *target, const SearchOptions *options,
                  json_t **ret, Error *error) {
    auto_json json_t *result = json_pack("{s:[]}", "matches");
    unsigned limit = MIN(options->limit, SEARCH_MATCHES_MAX);
    usec_t time = MAX(MIN(options->time, SEARCH_TIME_MAX), MSEC);
    auto_query GuestQuery query = {0};

    if (!result)
        return error_oom(error);
    Question question = file_question("search", target);
    question.timeout = time + MINUTE;
    fields_add(&question.arguments, "glob", options->glob);
    STRV_EACH (glob, options->excluded)
        fields_add(&question.arguments, "exclude", *glob);
    fields_add(&question.arguments, "pattern", options->pattern);
    fields_add_number(&question.arguments, "literal", options->is_literal);
    fields_add_number(&question.arguments, "ignore_case", options->ignores_case);
    fields_add_number(&question.arguments, "limit", limit);
    fields_add_number(&question.arguments, "patience", time);

    int r = client_query_begin(connection, &question, &query, error);
    if (r >= 0)
        r = read_matches(&query, limit, result, error);
    if (r >= 0)
        r = client_query_pass_over(&query, 0, error);
    if (r < 0)
        return file_explain(connection, r, error);
    *ret = TAKE(result);
    return 0;
}

static int send_edit(Connection *connection, const FileTarget *target, const EditOptions *options,
                     Fields *ret_answer, Error *error) {
    Question question = file_question("edit", target);
    auto_query GuestQuery query = {0};

    fields_add_number(&question.arguments, "old_size", strlen(options->old_text));
    fields_add_number(&question.arguments, "new_size", strlen(options->new_text));
    fields_add_number(&question.arguments, "all", options->all);
    int r = client_query_begin(connection, &question, &query, error);
    if (r < 0)
        return r;
    r = client_query_write(&query, options->old_text, strlen(options->old_text), error);
    if (r < 0)
        return r;
    r = client_query_write(&query, options->new_text, strlen(options->new_text), error);
    if (r < 0)
        return r;
    client_query_end_input(&query);
    return client_query_last(&query, ret_answer, error);
}

int client_edit(Connection *connection, const FileTarget *target, const EditOptions *options, json_t **ret,
                Error *error) {
    ON_EXIT(fields_done) Fields answer = {0};

    int r = send_edit(connection, target, options, &answer, error);
    if (r < 0)
        return file_explain(connection, r, error);

    Frame record = fields_as_frame(&answer);
    json_int_t count = record_count(&record, "count");
    if (count == 0) {
        error_set(error, EINVAL,
                  "%.600s does not have that text; it must match exactly, white space included",
                  target->path);
        return error_reason(error, EINVAL, "no_match");
    }
    if (count > 1 && !options->all) {
        error_set(error, EINVAL,
                  "%.600s has that text at least %lld times; add some of the text around the one to replace",
                  target->path, count);
        return error_reason(error, EINVAL, "ambiguous_match");
    }

    json_t *report = json_pack("{s:I}", "replaced", count);
    if (!report)
        return error_oom(error);
    *ret = report;
    return 0;
}
