/* Shows an execution to sbxctl's caller: its output as it arrives, and then how it ended. */
#include "execution-printer.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>

#include "caller-signals.h"
#include "caller-terminal.h"
#include "output.h"
#include "verb-output.h"

/* --json keeps each stream in memory. Beyond this size it keeps only the end, and sets "truncated". */
#define COLLECTED_MAX (256 * MIB)
/* After Ctrl-C, sbxctl waits only this long for a reader that has stalled. */
#define STALL_TIMEOUT_MS 500

/* Returns as poll() does. */
static int wait_until_writable(int fd, int timeout_ms) {
    return poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, timeout_ms);
}

/* Returns how many bytes were written, which may be 0. */
static ssize_t write_some(int fd, const char *data, size_t size) {
    if (signals_interrupted()) {
        if (wait_until_writable(fd, STALL_TIMEOUT_MS) == 0)
            return -EINTR;
        /* A pipe that polls as writable accepts this much without blocking. */
        size = MIN(size, PIPE_BUF);
    }

    ssize_t n = write(fd, data, size);
    if (n >= 0)
        return n;
    if (errno == EINTR)
        return 0;
    if (errno != EAGAIN)
        return -errno;
    /* The caller may have given sbxctl a non-blocking descriptor. */
    if (!signals_interrupted())
        (void)wait_until_writable(fd, -1);
    return 0;
}

static int write_output(int fd, const char *data, size_t size) {
    while (size > 0) {
        ssize_t n = write_some(fd, data, size);
        if (n < 0)
            return (int)n;
        data += n;
        size -= (size_t)n;
    }
    return 0;
}

static int collect_output(Printer *printer, Stream stream, const void *data, size_t size) {
    Buffer *collected = &printer->collected[stream];

    int r = buffer_append(collected, data, size);
    if (r < 0)
        return r;
    if (buffer_size(collected) > COLLECTED_MAX) {
        size_t excess = buffer_size(collected) - COLLECTED_MAX;
        buffer_consume(collected, excess);
        printer->discarded[stream] += excess;
    }
    return 0;
}

static int show_new_outputs(Printer *printer, const void *data, size_t size) {
    ReportOutput output;

    int r = report_reader_add(&printer->report, data, size);
    while (r >= 0 && report_reader_next(&printer->report, &output)) {
        r = printer->show_output(&output);
        json_decref(output.bundle);
    }
    return r;
}

static int take_report(Printer *printer, const void *data, size_t size) {
    Buffer *report = &printer->collected[STREAM_REPORT];

    int r = buffer_append(report, data, MIN(size, REPORT_SIZE_MAX - buffer_size(report)));
    if (r < 0 || !printer->show_output)
        return r;
    return show_new_outputs(printer, data, size);
}

static int on_output(Stream stream, const void *data, size_t size, void *userdata) {
    Printer *printer = userdata;
    int r;

    if (stream == STREAM_REPORT)
        r = take_report(printer, data, size);
    else if (printer->json)
        r = collect_output(printer, stream, data, size);
    else
        r = write_output(stream == STREAM_OUT ? STDOUT_FILENO : STDERR_FILENO, data, size);
    if (r < 0)
        printer->write_error = r;
    return r;
}

void printer_init(Printer *printer, bool json) {
    *printer = (Printer){
        .json = json,
        .follower = {.input = -1, .resize_fd = -1, .output = on_output, .userdata = printer},
    };
}

void printer_init_foreground(Printer *printer, bool json, int input) {
    printer_init(printer, json);
    printer->follower.input = input;
    printer->follower.foreground = true;
}

void printer_done(Printer *printer) {
    caller_terminal_restore();
    for (size_t i = 0; i < COUNT_OF(printer->collected); i++)
        buffer_done(&printer->collected[i]);
    report_reader_done(&printer->report);
}

void printer_use_terminal(Printer *printer) {
    printer->follower.input = STDIN_FILENO;
    printer->follower.resize_fd = signals_resize_fd();
    caller_terminal_make_raw();
}

void printer_end_terminal_input(Printer *printer) {
    printer->follower.input = -1;
    printer->follower.resize_fd = signals_resize_fd();
}

int printer_add_output(Printer *printer, Stream stream, const Buffer *bytes, uint64_t dropped) {
    printer->follower.dropped[stream] = dropped;
    return on_output(stream, buffer_data(bytes), buffer_size(bytes), printer);
}

bool printer_write_failed(const Printer *printer) {
    return printer->write_error < 0;
}

const Buffer *printer_collected(const Printer *printer, Stream stream) {
    return &printer->collected[stream];
}

static uint64_t lost_bytes(const Printer *printer, Stream stream) {
    return printer->follower.dropped[stream] + printer->discarded[stream];
}

json_t *printer_to_json(const Printer *printer, const char *name, json_t *record) {
    uint64_t lost_out = lost_bytes(printer, STREAM_OUT);
    uint64_t lost_err = lost_bytes(printer, STREAM_ERR);

    /* The name is empty if the failure came before a sandbox had one. */
    json_t *object = json_pack("{s:s?}", "name", name[0] != '\0' ? name : NULL);
    json_object_update(object, record);
    output_add_stream(object, "stdout", &printer->collected[STREAM_OUT], lost_out);
    output_add_stream(object, "stderr", &printer->collected[STREAM_ERR], lost_err);
    json_object_set_new(object, "truncated", json_boolean(lost_out > 0 || lost_err > 0));
    return object;
}

static void warn_about_stream(uint64_t dropped, const char *name) {
    if (dropped > 0)
        say("%" PRIu64 " earlier bytes of %s were dropped; the host keeps the last 1M", dropped, name);
}

void printer_warn_about_dropped_output(const Printer *printer) {
    if (printer_write_failed(printer))
        return;
    warn_about_stream(printer->follower.dropped[STREAM_OUT], "stdout");
    warn_about_stream(printer->follower.dropped[STREAM_ERR], "stderr");
}

static int print_ending_as_json(const Printer *printer, const char *name, json_t *record, json_t *results) {
    auto_json json_t *object = printer_to_json(printer, name, record);

    if (results && json_object_set(object, "results", results) < 0)
        return -ENOMEM;
    return json_print(object);
}

static void print_ending_as_text(const Printer *printer, const Outcome *outcome, const json_t *record) {
    const char *reason = outcome->why.reason;

    if (outcome->status == STATUS_FAILED) {
        say("%s", outcome->why.message);
        return;
    }
    printer_warn_about_dropped_output(printer);

    /* A command that exited needs no comment, unless a full disk may explain its exit code, or its shell
     * has lost its state. */
    if (outcome->status != STATUS_EXITED || str_equal(reason, "disk_full") ||
        json_get_flag(record, "state_lost")) {
        if (reason[0] != '\0')
            say("%s (%s): %s", status_name(outcome->status), reason, outcome->why.message);
        else
            say("%s: %s", status_name(outcome->status), outcome->why.message);
    }
    if (json_object_get(record, "hint"))
        say("%s", json_get_text(record, "hint", ""));
}

int printer_finish(Printer *printer, const char *name, json_t *record, json_t *results) {
    Outcome outcome = outcome_from_json(record);

    caller_terminal_restore();
    /* If the reader has gone, end silently with the exit code of a command that SIGPIPE killed. */
    if (printer->write_error == -EPIPE)
        return 128 + SIGPIPE;
    if (printer->write_error < 0 && printer->write_error != -EINTR) {
        say("cannot write the command's output: %s", strerror(-printer->write_error));
        return EXIT_SBX_FAILED;
    }

    if (!printer->json)
        print_ending_as_text(printer, &outcome, record);
    else if (print_ending_as_json(printer, name, record, results) < 0)
        return EXIT_SBX_FAILED;

    int code = outcome_exit_code(&outcome);
    if (!results)
        return code;
    if (!printer->json)
        warn_about_copy(results);
    /* A command that succeeded still counts as a failure if its results did not all arrive. */
    if (code == 0 && !json_get_flag(results, "complete"))
        return EXIT_SBX_FAILED;
    return code;
}
