#include "template-log.h"

#include "build-log.h"
#include "format.h"

/* The database is outside the tenant's quota, so it keeps less of a log than a caller of sbx's own API gets.
 */
#define TEMPLATE_LOG_MAX (2 * MIB)
#define ENTRY_OVERHEAD 64
/* This is more than the titles of all steps and sbx's own lines need. */
#define NOTES_MAX (128 * KIB)

static const char *step_name(const TemplateLog *log) {
    return json_get_text(log->step, "step", "base");
}

int template_log_note(TemplateLog *log, const char *level, const char *message) {
    LogEntry entry = {.level = level, .step = step_name(log), .message = message};

    log->size += strlen(message) + ENTRY_OVERHEAD;
    if (log->size > TEMPLATE_LOG_MAX + NOTES_MAX && !str_equal(level, "error"))
        return 0;
    return MIN(builds_log(log->store, log->build, &entry, &(Error){0}), 0);
}

static int take_output(TemplateLog *log, const char *level, const char *line) {
    char notice[128];

    if (log->size > TEMPLATE_LOG_MAX)
        return 0;
    int r = template_log_note(log, level, line);
    if (r < 0 || log->size <= TEMPLATE_LOG_MAX)
        return r;
    snprintf(notice, sizeof notice, "The log has reached its limit of %s; the build goes on",
             format_size(TEMPLATE_LOG_MAX).text);
    return template_log_note(log, "warn", notice);
}

/* The Dockerfile has one stage, and one instruction on each line. */
static int take_step(TemplateLog *log, StepNumber number) {
    size_t lines = json_array_size(log->plan->lines), later = number.count - MIN(number.number, number.count);
    char title[512];

    /* The base image's ONBUILD steps follow FROM and have no line of their own. So count from the end. */
    const json_t *step =
        json_array_get(log->plan->lines, number.number == 1 || later >= lines ? 0 : lines - 1 - later);
    if (step == log->step)
        return 0;
    log->step = step;
    log->last_output[0] = '\0';
    snprintf(title, sizeof title, "[%s] %s", step_name(log), json_get_text(step, "title", ""));
    return template_log_note(log, "info", title);
}

/* buildah reports the id of each layer. */
static bool is_about_layers(const char *line) {
    const char *id = text_after(line, "--> ") ?: line;
    size_t digits = strspn(id, "0123456789abcdef");

    if (text_after(line, "COMMIT localhost/sbx/") || text_after(line, "Successfully tagged localhost/sbx/"))
        return true;
    return id[digits] == '\0' && digits == (id == line ? 64 : 12);
}

int template_log_take(TemplateLog *log, const char *line) {
    StepNumber number;

    if (build_log_parse_step(line, &number))
        return take_step(log, number);
    if (is_about_layers(line))
        return 0;
    if (text_after(line, "--> Using cache "))
        return take_output(log, "debug", "CACHED");
    if (text_after(line, "sbx: "))
        return take_output(log, text_after(line, "sbx: warning: ") ? "warn" : "info", line);

    bool is_from_buildah =
        text_after(line, "Error: building at STEP ") || text_after(line, "subprocess exited ");
    if (is_from_buildah)
        return take_output(log, "debug", line);
    if (line[0] != '\0')
        text_escape(log->last_output, sizeof log->last_output, line, strlen(line));
    return take_output(log, "info", line);
}

/* Leaves out what names the Dockerfile, which the caller has never seen. */
static const char *find_cause(const char *message) {
    static const char *const contexts[] = {"while running runtime: ", STEP_SCRIPT "\": ", ": "};

    for (size_t i = 0; i < COUNT_OF(contexts); i++) {
        const char *context = strstr(message, contexts[i]);
        if (context)
            return context + strlen(contexts[i]);
    }
    return message;
}

const char *template_log_explain(const TemplateLog *log, const BuildReport *report, Error *error) {
    const json_t *step = report->line > 0 ? json_array_get(log->plan->lines, report->line - 1) : NULL;
    const char *command = json_get_text(step, "command", NULL), *cause = find_cause(error->message);

    if (!step)
        return has_reason(error, "start_failed") ? "finalize" : NULL;

    /* These are E2B's own wordings, which programs match. */
    if (command && strstr(cause, "unknown user"))
        refuse(error, "build_failed",
               "failed to run command '%.500s': command failed: unauthenticated: invalid username: '%.100s'",
               command, json_get_text(step, "user", ""));
    else if (command)
        refuse(error, "build_failed", "failed to run command '%.500s': %s", command, cause);
    else if (text_after(cause, "exit status ") && log->last_output[0] != '\0')
        refuse(error, "build_failed", "%s failed: %s", json_get_text(step, "title", ""), log->last_output);
    else
        refuse(error, "build_failed", "%s failed: %s", json_get_text(step, "title", ""), cause);
    return json_get_text(step, "step", NULL);
}
