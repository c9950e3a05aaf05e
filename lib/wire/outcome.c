/* Builds outcomes, and converts them to exit codes and to and from JSON. */
#include "outcome.h"

#include <stdarg.h>

static const char *const status_names[STATUS_COUNT] = {
    [STATUS_RUNNING] = "running",     [STATUS_EXITED] = "exited",
    [STATUS_TIMED_OUT] = "timed_out", [STATUS_OUT_OF_MEMORY] = "out_of_memory",
    [STATUS_FAILED] = "failed",       [STATUS_ABORTED] = "aborted",
    [STATUS_VANISHED] = "vanished",
};

const char *status_name(Status status) {
    return status_names[status];
}

Outcome outcome_new(Status status, const char *reason, const char *format, ...) {
    Outcome outcome = {.status = status};
    char text[sizeof outcome.why.message];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    error_set(&outcome.why, 0, "%s", text);
    if (reason)
        error_reason(&outcome.why, 0, reason);
    return outcome;
}

Outcome outcome_failed(const Error *error) {
    const char *reason = error->reason[0] ? error->reason : "host_error";

    Outcome outcome = outcome_new(STATUS_FAILED, reason, "%s", error->message);
    memcpy(outcome.why.setting, error->setting, sizeof error->setting);
    return outcome;
}

Outcome outcome_aborted(void) {
    return outcome_new(STATUS_ABORTED, NULL,
                       "The command was cancelled by its caller. The code is not at fault.");
}

Outcome outcome_paused(const char *name) {
    return outcome_new(
        STATUS_VANISHED, "paused",
        "The sandbox is paused. This is not a failure of the code. Its processes and files are kept; "
        "sbxctl resume %s brings them back, and commands that were running go on.",
        name);
}

Outcome outcome_dropped_by_pause(const char *name) {
    return outcome_new(
        STATUS_VANISHED, "paused",
        "The sandbox is paused, so this request was dropped, and will not go on after a resume. "
        "The sandbox's files and saved processes are kept; sbxctl resume %s brings them back. Then "
        "make the request again.",
        name);
}

Outcome outcome_vanished(const char *reason, const char *cause) {
    const char *advice = "";

    if (str_equal(reason, "ttl"))
        advice = ", with a longer --ttl or with sbxctl extend,";
    else if (str_equal(reason, "idle"))
        advice = ", with a longer --idle if there are pauses between commands,";
    return outcome_new(
        STATUS_VANISHED, reason,
        "The sandbox is gone: %s. This is not a failure of the code. Its processes and files are "
        "lost; start a new sandbox%s and run the command again.",
        cause, advice);
}

/* The codes for a command that could not be run follow the shell's convention. */
static int exit_code_for_reason(const char *reason) {
    static const char *const cannot_start[] = {"not_executable", "bad_directory", "unknown_user",
                                               "other_user", "no_resources"};

    if (str_equal(reason, "not_found"))
        return EXIT_NOT_FOUND;
    for (size_t i = 0; i < COUNT_OF(cannot_start); i++)
        if (str_equal(reason, cannot_start[i]))
            return EXIT_CANNOT_START;
    return EXIT_SBX_FAILED;
}

bool outcome_blames_host_disk(const Outcome *outcome) {
    return str_equal(outcome->why.reason, "disk_full") && strstr(outcome->why.message, HOST_DISK_FAILED);
}

int outcome_exit_code(const Outcome *outcome) {
    switch (outcome->status) {
    case STATUS_EXITED:
        return outcome->exit_code;
    case STATUS_TIMED_OUT:
        return EXIT_TIMED_OUT;
    case STATUS_OUT_OF_MEMORY:
        return EXIT_OUT_OF_MEMORY;
    case STATUS_ABORTED:
        return EXIT_ABORTED;
    default:
        return exit_code_for_reason(outcome->why.reason);
    }
}

json_t *outcome_to_json(const Outcome *outcome, json_t *object) {
    const char *reason = outcome->why.reason[0] ? outcome->why.reason : NULL;
    const char *message = outcome->why.message[0] ? outcome->why.message : NULL;
    json_t *exit_code = outcome->status == STATUS_EXITED ? json_integer(outcome->exit_code) : NULL;
    json_t *signal = outcome->signal != 0 ? json_integer(outcome->signal) : NULL;

    /* Each "?" turns a NULL into null, so that every member is always there. */
    json_t *members = json_pack("{s:s,s:s?,s:o?,s:o?,s:s?}", "status", status_name(outcome->status), "reason",
                                reason, "exit_code", exit_code, "signal", signal, "message", message);
    if (json_object_update_new(object, members) < 0) {
        json_decref(object);
        return NULL;
    }
    return object;
}

/* Returns STATUS_COUNT for an unknown name. */
static Status status_from_name(const char *name) {
    for (Status status = 0; status < STATUS_COUNT; status++)
        if (str_equal(status_names[status], name))
            return status;
    return STATUS_COUNT;
}

Outcome outcome_from_json(const json_t *json) {
    Status status = status_from_name(json_get_text(json, "status", ""));
    if (status == STATUS_COUNT)
        return outcome_new(STATUS_FAILED, "host_error", "The record of this ending is damaged.");

    const char *reason = json_get_text(json, "reason", NULL);
    Outcome outcome = outcome_new(status, reason, "%s", json_get_text(json, "message", ""));
    outcome.exit_code = (int)(json_get_number(json, "exit_code", EXIT_SBX_FAILED) & 0xff);
    outcome.signal = (int)(json_get_number(json, "signal", 0) & 0x7f);
    return outcome;
}
