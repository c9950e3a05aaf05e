/* Checks the lines and the summary of an interpreter's report. */
#include "report.h"

#include "text.h"

/* Lines that are skipped count too, so that they cannot keep the reader busy. */
#define LINES_MAX (4 * REPORT_OUTPUTS_MAX)
#define TYPES_MAX 32
#define TYPE_PART_LENGTH_MAX 60
#define LETTERS_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
/* This is several times as many values as a summary with the longest traceback has. */
#define SUMMARY_VALUES_MAX 8192
#define LARGE_SIZE MIB
#define LARGE_VALUES 32768
#define EXECUTION_COUNT_MAX INT32_MAX

/* Outputs */

/* Returns the length of the type or the subtype at the start of the text, or 0. It must begin with a letter
 * or a digit, so that it cannot be "..". */
static size_t measure_type_part(const char *text) {
    size_t length = strspn(text, LETTERS_AND_DIGITS ".+_-");

    if (strspn(text, LETTERS_AND_DIGITS) == 0 || length > TYPE_PART_LENGTH_MAX)
        return 0;
    return length;
}

static bool is_mime_type(const char *text) {
    size_t length = measure_type_part(text);
    if (length == 0 || text[length] != '/')
        return false;

    const char *subtype = text + length + 1;
    length = measure_type_part(subtype);
    return length > 0 && subtype[length] == '\0';
}

static bool is_valid_member(const char *type, const json_t *content) {
    if (!is_mime_type(type))
        return false;
    return json_is_string(content) || str_equal(type, "application/json") || text_suffix(type, "+json");
}

/* Returns NULL if no member is valid. */
static json_t *copy_bundle(json_t *reported) {
    auto_json json_t *bundle = json_object();
    const char *type;
    json_t *content;

    json_object_foreach (reported, type, content)
        if (json_object_size(bundle) < TYPES_MAX && is_valid_member(type, content))
            json_object_set(bundle, type, content);
    if (json_object_size(bundle) == 0)
        return NULL;
    return TAKE(bundle);
}

/* Takes the line's values from the reader's allowance. Returns false if the line is no valid output. */
static bool parse_line(ReportReader *reader, const uint8_t *line, size_t size, ReportOutput *ret) {
    size_t depth;

    reader->line_count++;
    size_t values = json_count_values(line, size, &depth);
    if (values > MIN(REPORT_LINE_VALUES_MAX, REPORT_VALUES_MAX - reader->value_count))
        return false;
    if (depth > REPORT_DEPTH_MAX)
        return false;
    reader->value_count += values;

    auto_json json_t *parsed = json_loadb((const char *)line, size, JSON_ALLOW_NUL, NULL);
    json_t *bundle = copy_bundle(json_object_get(parsed, "output"));
    if (!bundle)
        return false;
    reader->output_count++;
    *ret = (ReportOutput){
        .bundle = bundle,
        .is_main = json_get_flag(parsed, "main"),
        .is_figure = json_get_flag(parsed, "figure") && json_object_get(bundle, "image/png"),
    };
    return true;
}

static bool takes_more_lines(const ReportReader *reader) {
    return reader->output_count < REPORT_OUTPUTS_MAX && reader->line_count < LINES_MAX;
}

int report_reader_add(ReportReader *reader, const void *data, size_t size) {
    size = MIN(size, REPORT_SIZE_MAX - reader->received);
    if (takes_more_lines(reader)) {
        int r = buffer_append(&reader->pending, data, size);
        if (r < 0)
            return r;
    }
    reader->received += size;
    return 0;
}

bool report_reader_next(ReportReader *reader, ReportOutput *ret) {
    Buffer *pending = &reader->pending;

    while (takes_more_lines(reader)) {
        const uint8_t *line = buffer_data(pending);
        const uint8_t *end = memchr(line + reader->searched, '\n', buffer_size(pending) - reader->searched);
        if (!end) {
            reader->searched = buffer_size(pending);
            return false;
        }

        size_t size = (size_t)(end - line);
        bool is_output = parse_line(reader, line, size, ret);
        buffer_consume(pending, size + 1);
        reader->searched = 0;
        if (is_output)
            return true;
    }
    return false;
}

void report_reader_done(ReportReader *reader) {
    buffer_done(&reader->pending);
}

/* IPython's plain text for Markdown, HTML and the like only names the class. */
json_t *report_choose_text(const json_t *bundle) {
    static const char *const types[] = {"text/markdown", "text/latex", "text/html"};
    json_t *plain = json_object_get(bundle, "text/plain");

    if (plain && !text_after(json_string_value(plain), "<IPython.core.display."))
        return json_incref(plain);
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (json_object_get(bundle, types[i]))
            return json_incref(json_object_get(bundle, types[i]));

    auto_free char *data = json_dumps(json_object_get(bundle, "application/json"), JSON_ENCODE_ANY);
    return data ? json_string(data) : json_incref(plain);
}

bool report_is_large(const Buffer *bytes) {
    size_t depth;

    if (buffer_size(bytes) > LARGE_SIZE)
        return true;
    return json_count_values(buffer_data(bytes), buffer_size(bytes), &depth) > LARGE_VALUES;
}

/* The summary */

/* Copies a member that is a string. Any other becomes null. */
static void copy_text(json_t *to, const json_t *from, const char *key) {
    json_t *value = json_object_get(from, key);

    json_object_set(to, key, json_is_string(value) ? value : json_null());
}

static json_t *copy_stack_frame(const json_t *reported) {
    json_int_t line = (json_int_t)json_get_number(reported, "line", 0);
    json_t *frame = json_object();

    copy_text(frame, reported, "file");
    json_object_set_new(frame, "line", json_integer(line));
    copy_text(frame, reported, "function");
    copy_text(frame, reported, "code");
    return frame;
}

static json_t *copy_traceback(const json_t *reported) {
    if (!json_is_object(reported))
        return json_null();

    const json_t *reported_frames = json_object_get(reported, "frames");
    json_t *frames = json_array();
    for (size_t i = 0; i < json_array_size(reported_frames); i++)
        json_array_append_new(frames, copy_stack_frame(json_array_get(reported_frames, i)));

    json_t *traceback = json_object();
    copy_text(traceback, reported, "type");
    copy_text(traceback, reported, "message");
    json_object_set_new(traceback, "frames", frames);
    copy_text(traceback, reported, "text");
    return traceback;
}

static json_t *parse_summary(const uint8_t *text, size_t size) {
    size_t depth;

    if (json_count_values(text, size, &depth) > SUMMARY_VALUES_MAX)
        return NULL;
    return json_loadb((const char *)text, size, JSON_ALLOW_NUL, NULL);
}

/* The record */

/* Takes the bundle. */
static void add_output(json_t *record, ReportOutput output) {
    json_t *outputs = json_object_get(record, "outputs"), *figures = json_object_get(record, "figures");

    if (output.is_figure && json_array_size(figures) < REPORT_FIGURES_MAX)
        json_array_append_new(figures,
                              json_pack("{s:O}", "png_base64", json_object_get(output.bundle, "image/png")));
    if (output.is_main)
        json_object_set_new(record, "main_output", json_integer((json_int_t)json_array_size(outputs)));
    json_array_append_new(outputs, output.bundle);
}

/* Returns the start of the summary. */
static const uint8_t *add_outputs_of_lines(json_t *record, const uint8_t *report, size_t size) {
    const uint8_t *last_newline = memrchr(report, '\n', size);
    const uint8_t *summary = last_newline ? last_newline + 1 : report;
    ReportReader reader = {0};

    for (const uint8_t *line = report; line < summary && takes_more_lines(&reader);) {
        const uint8_t *end = memchr(line, '\n', (size_t)(summary - line));
        ReportOutput output;

        if (parse_line(&reader, line, (size_t)(end - line), &output))
            add_output(record, output);
        line = end + 1;
    }
    return summary;
}

/* The interpreter of release 0.1.0 has its value and its figures only in the summary. */
static void add_outputs_of_summary(json_t *record, const json_t *summary) {
    const json_t *figures = json_object_get(summary, "figures");
    json_t *value = json_object_get(summary, "value");

    if (json_is_string(value))
        add_output(record, (ReportOutput){json_pack("{s:O}", "text/plain", value), .is_main = true});
    for (size_t i = 0; i < MIN(json_array_size(figures), REPORT_FIGURES_MAX); i++) {
        json_t *png = json_object_get(json_array_get(figures, i), "png_base64");

        if (json_is_string(png))
            add_output(record, (ReportOutput){json_pack("{s:O}", "image/png", png), .is_figure = true});
    }
}

void report_add_to_record(json_t *record, const Buffer *bytes) {
    const uint8_t *report = buffer_data(bytes);
    size_t size = MIN(buffer_size(bytes), REPORT_SIZE_MAX);

    json_object_set_new(record, "figures", json_array());
    json_object_set_new(record, "outputs", json_array());
    const uint8_t *text = add_outputs_of_lines(record, report, size);

    auto_json json_t *summary = parse_summary(text, size - (size_t)(text - report));
    copy_text(record, summary, "value");
    json_object_set_new(record, "traceback", copy_traceback(json_object_get(summary, "traceback")));
    if (text == report && json_object_get(summary, "figures"))
        add_outputs_of_summary(record, summary);

    uint64_t count = json_get_number(summary, "execution_count", 0);
    if (count > 0 && count <= EXECUTION_COUNT_MAX)
        json_object_set_new(record, "execution_count", json_integer((json_int_t)count));
}
