#include "template-status.h"

#include "description.h"
#include "template-builds.h"
#include "timestamps.h"

#define ENTRIES_MAX 100
/* A query names the lowest level that it wants, and gets the rest of this list. */
#define LEVELS "debug info warn error"

static int read_number(const Call *call, const char *name, uint64_t *number, Error *error) {
    const char *text = call_argument(call, name);

    if (text && (!text_to_number(text, number) || *number > INT64_MAX))
        return refuse(error, "bad_request", "%s must be a whole number that is not negative", name);
    return 0;
}

static int read_query(const Call *call, LogQuery *ret, Error *error) {
    static char *const names[] = {"debug", "info", "warn", "error", NULL};
    const char *level = call_argument(call, "level") ?: "debug";
    LogQuery query = {.limit = ENTRIES_MAX};

    if (!strv_contains(names, level))
        return refuse(error, "bad_request", "level must be debug, info, warn or error");
    query.levels = strstr(LEVELS, level);
    int r = read_number(call, "logsOffset", &query.offset, error);
    if (r < 0)
        return r;
    r = read_number(call, "limit", &query.limit, error);
    if (r < 0)
        return r;
    query.limit = MIN(query.limit, (uint64_t)ENTRIES_MAX);
    *ret = query;
    return 0;
}

static int read_entries(TemplateStore *store, const json_t *build, const LogQuery *query, json_t **ret,
                        Error *error) {
    auto_json json_t *rows = NULL, *entries = json_array();
    const json_t *row;
    size_t i;

    int r = builds_read_log(store, build, query, &rows, error);
    if (r < 0)
        return r;
    json_array_foreach (rows, i, row) {
        const char *message = json_get_text(row, "message", "");
        json_t *entry =
            json_pack("{s:o,s:s,s:s,s:o}", "timestamp", timestamp_to_json(json_get_number(row, "time", 0)),
                      "level", json_get_text(row, "level", "info"), "step", json_get_text(row, "step", ""),
                      "message", json_lossy(message, strlen(message)));
        if (json_array_append_new(entries, entry) < 0)
            return error_oom(error);
    }
    *ret = TAKE(entries);
    return 0;
}

/* Older SDKs read the log as plain lines. */
static json_t *entries_to_lines(const json_t *entries) {
    auto_json json_t *lines = json_array();
    const json_t *entry;
    size_t i;

    json_array_foreach (entries, i, entry) {
        json_t *line = json_sprintf("[%s] %s\n", json_get_text(entry, "timestamp", ""),
                                    json_get_text(entry, "message", ""));
        if (json_array_append_new(lines, line) < 0)
            return NULL;
    }
    return TAKE(lines);
}

/* It gives NULL unless the build has failed. */
static int describe_reason(TemplateStore *store, const json_t *build, json_t **ret, Error *error) {
    const char *message = json_get_text(build, "message", NULL), *step = json_get_text(build, "step", NULL);
    LogQuery query = {.limit = ENTRIES_MAX, .levels = strstr(LEVELS, "info"), .step = step ?: ""};
    auto_json json_t *entries = NULL;

    if (!message)
        return 0;
    int r = read_entries(store, build, &query, &entries, error);
    if (r < 0)
        return r;
    return description_return(json_pack("{s:o,s:s*,s:O}", "message", json_lossy(message, strlen(message)),
                                        "step", step, "logEntries", entries),
                              ret, error);
}

/* The row is read before the log. So a reply that says the build has ended is never ahead of its log. */
static int read_build_and_log(Call *call, TemplateStore *store, json_t **ret_build, json_t **ret_entries,
                              Error *error) {
    LogQuery query;

    int r = read_query(call, &query, error);
    if (r < 0)
        return r;
    r = call_find_build(call, store, ret_build, error);
    if (r < 0)
        return r;
    return read_entries(store, *ret_build, &query, ret_entries, error);
}

int handle_build_status(Call *call, Error *error) {
    auto_template_store TemplateStore store = {0};
    auto_json json_t *build = NULL, *entries = NULL, *reason = NULL;

    int r = read_build_and_log(call, &store, &build, &entries, error);
    if (r < 0)
        return r;
    r = describe_reason(&store, build, &reason, error);
    if (r < 0)
        return r;
    /* clang-format off */
    return call_reply_json(call, 200, json_pack("{s:O,s:O,s:O,s:o,s:O,s:O*}",
        "templateID", json_object_get(build, "template"),
        "buildID", json_object_get(build, "id"),
        "status", json_object_get(build, "status"),
        "logs", entries_to_lines(entries),
        "logEntries", entries,
        "reason", reason), error);
    /* clang-format on */
}

int handle_build_logs(Call *call, Error *error) {
    auto_template_store TemplateStore store = {0};
    auto_json json_t *build = NULL, *entries = NULL;

    int r = read_build_and_log(call, &store, &build, &entries, error);
    if (r < 0)
        return r;
    return call_reply_json(call, 200, json_pack("{s:O}", "logs", entries), error);
}
