/* Shows what the interpreter reported about an `sbxctl eval`. */
#include "eval-report.h"

#include <sodium.h>

#include "file.h"
#include "outcome.h"

#define PNG_SIGNATURE "\x89PNG\r\n\x1a\n"

static bool is_png(const unsigned char *bytes, size_t size) {
    if (size < strlen(PNG_SIGNATURE))
        return false;
    return memcmp(bytes, PNG_SIGNATURE, strlen(PNG_SIGNATURE)) == 0;
}

static int write_figure(int folder, const char *name, const char *base64) {
    size_t length = strlen(base64);
    size_t size;

    auto_free unsigned char *png = malloc(length + 1);
    if (!png)
        return -ENOMEM;
    if (sodium_base642bin(png, length, base64, length, NULL, &size, NULL, sodium_base64_VARIANT_ORIGINAL) !=
        0)
        return -EBADMSG;
    if (!is_png(png, size))
        return -EBADMSG;
    return file_replace(folder, name, 0644, png, size);
}

int eval_write_figures(int folder, const char *path, json_t *record, Error *error) {
    /* The names are made only of numbers, so that the guest cannot choose them. */
    unsigned long id = strtoul(json_get_text(record, "id", ""), NULL, 10);
    json_t *figure;
    size_t i;

    json_array_foreach (json_object_get(record, "figures"), i, figure) {
        char name[64];

        snprintf(name, sizeof name, "figure-%lu-%zu.png", id, i + 1);
        int r = write_figure(folder, name, json_get_text(figure, "png_base64", ""));
        if (r < 0) {
            error_system(error, r, "cannot write %s/%s", path, name);
            return error_reason(error, r, "copy_failed");
        }
        json_object_set_new(figure, "file", json_string(name));
    }
    return 0;
}

static int print_line(const json_t *text) {
    size_t size = json_string_length(text);

    if (fwrite(json_string_value(text), 1, size, stdout) < size)
        return -errno;
    if (puts("") < 0 || fflush(stdout) != 0)
        return -errno;
    return 0;
}

int eval_print_output(const ReportOutput *output) {
    auto_json json_t *text = report_choose_text(output->bundle);

    if (!text || output->is_main || output->is_figure)
        return 0;
    return print_line(text);
}

int eval_print_output_as_json(const ReportOutput *output) {
    auto_json json_t *line = json_pack("{s:O,s:b}", "output", output->bundle, "is_main", output->is_main);
    if (!line)
        return -ENOMEM;
    int r = json_print(line);
    if (r < 0)
        return r;
    return posix_result(fflush(stdout));
}

void eval_print_report(const json_t *record, bool figures_were_saved) {
    const json_t *value = json_object_get(record, "value");
    if (json_is_string(value))
        (void)print_line(value);

    const json_t *traceback = json_object_get(record, "traceback");
    (void)fputs(json_get_text(traceback, "text", ""), stderr);

    size_t figures = json_array_size(json_object_get(record, "figures"));
    if (figures > 0 && !figures_were_saved)
        say("the code drew %zu figure%s; --figures DIR or --json keeps them", figures,
            figures == 1 ? "" : "s");

    /* The message says that the interpreter lost its variables. For any status but "exited", printer_finish()
     * shows that message. */
    bool variables_lost = json_is_false(json_object_get(record, "variables_kept"));
    Outcome outcome = outcome_from_json(record);
    if (variables_lost && outcome.status == STATUS_EXITED)
        say("%s", json_get_text(record, "message", ""));
}
