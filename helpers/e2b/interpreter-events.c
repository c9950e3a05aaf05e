/* Words an eval's outputs and its ending as E2B's interpreter would. */
#include "interpreter-events.h"

#include "format.h"
#include "interpreter-charts.h"
#include "outcome.h"
#include "text.h"

#define TABLE_TYPE "application/vnd.sbx.table+json"
#define CHART_TYPE "application/vnd.sbx.chart+json"
#define OMITTED_TYPE "application/vnd.sbx.omitted+json"
#define CHARACTER_SIZE_MAX 4
#define NANOSECONDS_IN_A_MICROSECOND 1000

/* Results */

/* Returns the member of a result that holds this type unchanged, or NULL. */
static const char *member_for_type(const char *type) {
    static const char *const members[][2] = {
        {"text/html", "html"},      {"text/markdown", "markdown"}, {"text/latex", "latex"},
        {"image/svg+xml", "svg"},   {"image/png", "png"},          {"image/jpeg", "jpeg"},
        {"application/pdf", "pdf"}, {"application/json", "json"},  {"application/javascript", "javascript"},
    };

    for (size_t i = 0; i < COUNT_OF(members); i++)
        if (str_equal(type, members[i][0]))
            return members[i][1];
    return NULL;
}

static json_t *without_enclosing_quotes(json_t *text) {
    const char *bytes = json_string_value(text);
    size_t size = json_string_length(text);

    bool starts_with_quote = size >= 2 && (bytes[0] == '\'' || bytes[0] == '"');
    if (!starts_with_quote || bytes[size - 1] != bytes[0])
        return json_incref(text);
    return json_stringn_nocheck(bytes + 1, size - 2);
}

/* A short row is not filled up, or a few bytes could ask for a huge table. */
static json_t *columns_of_table(const json_t *table) {
    const json_t *names = json_object_get(table, "columns"), *rows = json_object_get(table, "data"), *name,
                 *row;
    auto_json json_t *columns = json_array();
    json_t *by_name = json_object(), *cell;
    size_t i, j;

    json_array_foreach (names, i, name) {
        auto_json json_t *key = label_as_text(name);
        json_t *column = json_array();

        json_array_append(columns, column);
        json_object_set_new(by_name, json_string_value(key), column);
    }
    json_array_foreach (rows, i, row)
        json_array_foreach (row, j, cell)
            json_array_append(json_array_get(columns, j), cell);
    return by_name;
}

static json_int_t count_omitted(const json_t *table, const char *total_key, const char *shown_key) {
    uint64_t total = json_get_number(table, total_key, 0);
    uint64_t shown = json_array_size(json_object_get(table, shown_key));

    return total > shown ? (json_int_t)(total - shown) : 0;
}

/* E2B's `data` is always the whole table, so a client must be able to tell that this is not. */
static void add_table(json_t *result, json_t *extra, const json_t *table) {
    json_int_t rows = count_omitted(table, "row_count", "data");
    json_int_t columns = count_omitted(table, "column_count", "columns");

    if (json_get_flag(table, "is_series"))
        return;
    json_object_set_new(result, "data", columns_of_table(table));
    if (rows > 0 || columns > 0)
        json_object_set_new(extra, OMITTED_TYPE, json_pack("{s:I,s:I}", "rows", rows, "columns", columns));
}

json_t *event_of_output(json_t *bundle, bool is_main) {
    json_t *result = json_pack("{s:s,s:b}", "type", "result", "is_main_result", is_main);
    json_t *extra = json_object(), *content;
    const char *type;

    json_object_foreach (bundle, type, content) {
        const char *member = member_for_type(type);

        if (member)
            json_object_set(result, member, content);
        else if (str_equal(type, "text/plain"))
            json_object_set_new(result, "text", without_enclosing_quotes(content));
        else if (str_equal(type, TABLE_TYPE))
            add_table(result, extra, content);
        else if (str_equal(type, CHART_TYPE))
            json_object_set_new(result, "chart", chart_for_e2b(content));
        else
            json_object_set(extra, type, content);
    }
    json_object_set_new(result, "extra", extra);
    return result;
}

/* Text */

json_t *event_of_text(const char *type, const void *bytes, size_t size) {
    json_int_t timestamp = (json_int_t)now(CLOCK_REALTIME) * NANOSECONDS_IN_A_MICROSECOND;

    return json_pack("{s:s,s:o,s:I}", "type", type, "text", json_lossy(bytes, size), "timestamp", timestamp);
}

size_t measure_unfinished_character(const uint8_t *bytes, size_t size) {
    for (size_t length = 1; length < CHARACTER_SIZE_MAX && length <= size; length++) {
        uint8_t byte = bytes[size - length];

        if (byte < 0x80)
            return 0;
        if (byte < 0xc0)
            continue;
        size_t whole_length = 2 + (size_t)(byte >= 0xe0) + (size_t)(byte >= 0xf0);
        return length < whole_length ? length : 0;
    }
    return 0;
}

/* The ending */

json_t *event_of_error(const char *name, const char *message) {
    return json_pack("{s:s,s:s,s:o,s:s}", "type", "error", "name", name, "value",
                     json_lossy(message, strlen(message)), "traceback", "");
}

static json_t *text_or_empty(const json_t *object, const char *key) {
    json_t *value = json_object_get(object, key);

    return json_is_string(value) ? json_incref(value) : json_string("");
}

static json_t *event_of_exception(const json_t *traceback) {
    /* clang-format off */
    return json_pack("{s:s,s:o,s:o,s:o}",
        "type", "error",
        "name", text_or_empty(traceback, "type"),
        "value", text_or_empty(traceback, "message"),
        "traceback", text_or_empty(traceback, "text"));
    /* clang-format on */
}

/* Returns E2B's name for an ending that the code did not choose, or NULL. An interpreter that reaches the end
 * of a cell reports the cell's number. */
static const char *name_of_ending(const Outcome *outcome, const json_t *eval) {
    if (outcome->status == STATUS_TIMED_OUT)
        return "ExecutionTimedOut";
    if (outcome->status == STATUS_ABORTED)
        return "ExecutionAborted";
    if (outcome->status == STATUS_OUT_OF_MEMORY)
        return "ContextRestarting";
    if (outcome->status != STATUS_EXITED)
        return "UnexpectedEndOfExecution";
    if (!json_get_flag(eval, "variables_kept") && !json_object_get(eval, "execution_count"))
        return "ContextRestarting";
    return NULL;
}

static void add_remark(json_t *events, const char *remark) {
    auto_free char *line = text_format("%s\n", remark);

    if (line)
        json_array_append_new(events, event_of_text("stderr", line, strlen(line)));
}

static void add_error_of_code(json_t *events, const Outcome *outcome, const json_t *eval) {
    const json_t *traceback = json_object_get(eval, "traceback");

    /* The message then tells of variables that were lost before this cell, or of a full disk. */
    if (!json_get_flag(eval, "variables_kept") || outcome->why.reason[0] != '\0')
        add_remark(events, outcome->why.message);
    if (traceback)
        json_array_append_new(events, event_of_exception(traceback));
    else if (outcome->exit_code != 0)
        json_array_append_new(events,
                              event_of_error("SystemExit", format_count((uint64_t)outcome->exit_code).text));
}

json_t *events_of_ending(const json_t *execution) {
    Outcome outcome = outcome_from_json(json_object_get(execution, "outcome"));
    const json_t *eval = json_object_get(execution, "eval");
    json_t *count = json_object_get(eval, "execution_count");
    const char *hint = json_get_text(execution, "hint", NULL);
    const char *name = name_of_ending(&outcome, eval);
    json_t *events = json_array();

    if (count)
        json_array_append_new(
            events, json_pack("{s:s,s:O}", "type", "number_of_executions", "execution_count", count));
    if (hint)
        add_remark(events, hint);
    if (name)
        json_array_append_new(events, event_of_error(name, outcome.why.message));
    else
        add_error_of_code(events, &outcome, eval);
    return events;
}
