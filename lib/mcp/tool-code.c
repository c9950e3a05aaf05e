/* The tool `run_code`. */
#include "tool-code.h"

#include "report.h"
#include "tool-execution.h"

typedef struct Cell {
    ReportReader reader;
    Buffer report;
    unsigned images_left_out;
} Cell;

static void cell_done(Cell *cell) {
    report_reader_done(&cell->reader);
    buffer_done(&cell->report);
}

static int add_text(ToolExecution *execution, const json_t *text) {
    if (json_string_length(text) == 0)
        return 0;
    return long_output_add_lines(&execution->output, json_string_value(text), json_string_length(text));
}

static int show_output(ToolExecution *execution, const json_t *bundle) {
    const json_t *encoded = json_object_get(bundle, "image/png") ?: json_object_get(bundle, "image/jpeg");
    ON_EXIT(buffer_done) Buffer image = {0};
    Cell *cell = execution->userdata;

    if (!encoded) {
        auto_json json_t *text = report_choose_text(bundle);
        return add_text(execution, text);
    }
    if (json_from_base64(encoded, &image) < 0 || !tool_add_image(execution->call, &image))
        cell->images_left_out++;
    return 0;
}

/* Each output is shown as it arrives, so that it has its place among what the code printed. */
static int on_report(ToolExecution *execution, const void *data, size_t size) {
    Cell *cell = execution->userdata;
    ReportOutput output;

    int r = buffer_append(&cell->report, data, MIN(size, REPORT_SIZE_MAX - buffer_size(&cell->report)));
    if (r < 0)
        return r;
    r = report_reader_add(&cell->reader, data, size);
    while (r >= 0 && report_reader_next(&cell->reader, &output)) {
        r = show_output(execution, output.bundle);
        json_decref(output.bundle);
    }
    return r;
}

static int show_summary(ToolExecution *execution, const Cell *cell) {
    auto_json json_t *summary = json_object();

    report_add_to_record(summary, &cell->report);
    /* The interpreter of release 0.1.0 has its outputs only in the summary. */
    const json_t *outputs = json_object_get(summary, "outputs");
    for (size_t i = cell->reader.output_count; i < json_array_size(outputs); i++) {
        int r = show_output(execution, json_array_get(outputs, i));
        if (r < 0)
            return r;
    }
    return add_text(execution, json_object_get(json_object_get(summary, "traceback"), "text"));
}

static int run_code(ToolCall *call, Error *error) {
    const json_t *code = json_object_get(call->arguments, "code");
    const char *language = json_get_text(call->arguments, "language", NULL);
    ON_EXIT(cell_done) Cell cell = {0};
    auto_execution ToolExecution execution = {
        .call = call,
        .input = json_string_value(code),
        .input_size = json_string_length(code),
        .on_report = on_report,
        .userdata = &cell,
    };

    if (language && !name_valid(language))
        return tool_refuse(error, "language must be a name such as python, javascript or bash");
    int r = tool_connect(call, error);
    if (r < 0)
        return r;
    json_t *request = json_pack("{s:[s],s:b,s:s*}", "argv", "eval", "eval", true, "language", language);
    r = tool_execution_run(&execution, request, error);
    if (r < 0)
        return r;

    if (show_summary(&execution, &cell) < 0)
        return error_oom(error);
    if (cell.images_left_out > 0)
        tool_note(call,
                  "Images that are left out, for being too many, too large or damaged: %u. Save each to a "
                  "smaller file, and view it with read_file.",
                  cell.images_left_out);
    return tool_execution_conclude(&execution, error);
}

const Tool tool_run_code = {
    .name = "run_code",
    .description =
        "Run code as a notebook cell in the sandbox. Use it for calculations, data analysis and "
        "charts. Variables carry over. Returns what it prints, the last expression, and matplotlib "
        "figures as images.",
    .arguments =
        {
            {"code", MEMBER_TEXT, .is_required = true},
            {"language", MEMBER_TEXT, "python (default), or javascript if Node.js is installed"},
            TIMEOUT_ARGUMENT,
        },
    .results = {EXECUTION_RESULTS},
    .traits = TOOL_DESTROYS | TOOL_REACHES_OUT,
    .run = run_code,
};
