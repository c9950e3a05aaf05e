#include "build-log.h"

#include <stdarg.h>

#include "format.h"

/* text_escape() writes at most four bytes for one. */
#define ESCAPED_LINE_SIZE (4 * LOG_LINE_MAX + 8)

void build_log_done(BuildLog *log) {
    buffer_done(&log->tail);
}

void build_log_forget_step(BuildLog *log) {
    log->step = (StepNumber){0};
    buffer_consume(&log->tail, buffer_size(&log->tail));
}

char *build_log_tail(const BuildLog *log) {
    size_t size = buffer_size(&log->tail);

    return strndup((const char *)buffer_data(&log->tail), size > 0 ? size - 1 : 0);
}

int build_log_note(BuildLog *log, const char *format, ...) {
    char text[LOG_LINE_MAX], line[ESCAPED_LINE_SIZE];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    text_escape(line, sizeof line, text, strlen(text));
    return log->emit ? log->emit(log->userdata, line) : 0;
}

/* Reads `prefix` and then a number of up to six digits. Returns what follows them, or NULL. */
static const char *read_number(const char *at, const char *prefix, unsigned *ret) {
    const char *digits = at ? text_after(at, prefix) : NULL;
    if (!digits)
        return NULL;
    size_t length = strspn(digits, "0123456789");
    if (length == 0 || length > 6)
        return NULL;
    *ret = (unsigned)strtoul(digits, NULL, 10);
    return digits + length;
}

/* buildah begins a step with "STEP 2/5: ", and puts "[1/3] " before that if there are several stages. */
bool build_log_parse_step(const char *line, StepNumber *ret) {
    StepNumber step = {.stage = 1};
    unsigned stages;

    const char *at = read_number(line, "[", &step.stage);
    at = read_number(at, "/", &stages);
    at = at ? read_number(at, "] STEP ", &step.number) : read_number(line, "STEP ", &step.number);
    at = read_number(at, "/", &step.count);
    if (!at || at[0] != ':')
        return false;
    *ret = step;
    return true;
}

/* If a step's output does not end with a newline, the next step begins in the middle of a line. */
static bool find_step(const char *line, StepNumber *ret) {
    for (const char *at = line; (at = strpbrk(at, "[S")); at++)
        if (build_log_parse_step(at, ret))
            return true;
    return false;
}

static int keep_in_tail(BuildLog *log, const char *line) {
    Buffer *tail = &log->tail;

    if (buffer_append(tail, line, strlen(line)) < 0 || buffer_append(tail, "\n", 1) < 0)
        return -ENOMEM;
    while (buffer_size(tail) > LOG_TAIL_MAX) {
        const uint8_t *newline = memchr(buffer_data(tail), '\n', buffer_size(tail));
        buffer_consume(tail, (size_t)(newline - buffer_data(tail)) + 1);
    }
    return 0;
}

static void escape_all_but_tabs(const char *bytes, size_t size, char line[static ESCAPED_LINE_SIZE]) {
    char *end = line;

    for (;;) {
        const char *tab = memchr(bytes, '\t', size);
        size_t length = tab ? (size_t)(tab - bytes) : size;

        text_escape(end, ESCAPED_LINE_SIZE - (size_t)(end - line), bytes, length);
        if (!tab)
            return;
        end += strlen(end);
        *end++ = '\t';
        bytes = tab + 1;
        size -= length + 1;
    }
}

static int end_line(BuildLog *log) {
    char line[ESCAPED_LINE_SIZE];
    StepNumber step;

    escape_all_but_tabs(log->partial, log->partial_size, line);
    log->partial_size = 0;
    if (find_step(line, &step)) {
        build_log_forget_step(log);
        log->step = step;
    }
    int r = keep_in_tail(log, line);
    if (r < 0)
        return r;

    if (!log->emit || log->emitted > LOG_SIZE_MAX)
        return 0;
    log->emitted += strlen(line) + 1;
    if (log->emitted > LOG_SIZE_MAX)
        return build_log_note(log, "sbx: the log has reached its limit of %s; the build goes on",
                              format_size(LOG_SIZE_MAX).text);
    return log->emit(log->userdata, line);
}

int build_log_flush(BuildLog *log) {
    return log->partial_size > 0 ? end_line(log) : 0;
}

/* A carriage return ends a line too, because progress meters never write a newline. */
static int feed_byte(BuildLog *log, char byte) {
    bool after_return = log->after_return;

    log->after_return = byte == '\r';
    if (byte == '\r')
        return build_log_flush(log);
    if (byte == '\n')
        return after_return ? 0 : end_line(log);

    if (log->partial_size == sizeof log->partial) {
        int r = end_line(log);
        if (r < 0)
            return r;
    }
    log->partial[log->partial_size++] = byte;
    return 0;
}

int build_log_feed(BuildLog *log, const void *data, size_t size) {
    const char *bytes = data;

    for (size_t i = 0; i < size; i++) {
        int r = feed_byte(log, bytes[i]);
        if (r < 0)
            return r;
    }
    return 0;
}
