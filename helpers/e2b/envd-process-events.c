#include "envd-process-events.h"

#include <ctype.h>
#include <signal.h>

#include "format.h"
#include "wording.h"

#define PROCESS_KEEPALIVE "{\"event\":{\"keepalive\":{}}}"
#define EVENT_OUTPUT_MAX (32 * KIB)
/* envd gives this code to a process that a signal has ended. */
#define EXIT_CODE_OF_SIGNAL (-1)

typedef struct ProcessStream {
    ConnectStream *client;
    const GuestProcess *process;
    Watch *watch;
} ProcessStream;

/* Takes ownership of the event's content. */
static int send_event(const ProcessStream *stream, const char *kind, json_t *content, Error *error) {
    return connect_send(stream->client, json_pack("{s:{s:o}}", "event", kind, content), error);
}

static int send_data(const ProcessStream *stream, Stream which, const void *data, size_t size, Error *error) {
    const char *member = which == STREAM_OUT ? "stdout" : "stderr";

    if (stream->process->has_terminal)
        member = "pty";
    return send_event(stream, "data", json_pack("{s:o}", member, json_base64(data, size)), error);
}

/* Returns 1 if there was new output. */
static int send_new_output(const ProcessStream *stream, Stream which, Error *error) {
    uint8_t block[EVENT_OUTPUT_MAX];
    uint64_t dropped = 0;

    ssize_t n = watch_read(stream->watch, which, block, sizeof block, &dropped, error);
    if (n < 0)
        return (int)n;
    if (dropped > 0) {
        error_set(
            error, EIO,
            "%s of the output was lost, because another client read it faster or the host's disk is full",
            format_size(dropped).text);
        return connect_fail(stream->client, "data_loss", error);
    }
    if (n == 0)
        return 0;
    int r = send_data(stream, which, block, (size_t)n, error);
    return r < 0 ? r : 1;
}

/* The end */

/* The SDKs' exception shows only the code and standard error, so a cause that the program had no chance to
 * print goes there too, as a shell's "Killed" does. */
static int send_cause(const ProcessStream *stream, const Outcome *outcome, Error *error) {
    auto_free char *line = text_format("sbx: %s\n", outcome->why.message);
    if (!line)
        return error_oom(error);
    return send_data(stream, STREAM_ERR, line, strlen(line), error);
}

/* Words the status as Go does. `cause` is what sbx knows beyond that, or NULL. */
static int send_end(const ProcessStream *stream, int code, int signal, const char *cause, Error *error) {
    char status[64];

    if (signal != 0) {
        int start = snprintf(status, sizeof status, "signal: ");
        snprintf(status + start, sizeof status - (size_t)start, "%s", sigdescr_np(signal) ?: "unknown");
        status[start] = (char)tolower((unsigned char)status[start]);
        code = EXIT_CODE_OF_SIGNAL;
    } else
        snprintf(status, sizeof status, "exit status %d", code);

    json_t *failure = NULL;
    if (code != 0)
        failure = cause ? json_sprintf("%s. %s", status, cause) : json_string(status);
    json_t *end = json_pack("{s:i,s:b,s:s,s:o*}", "exitCode", code, "exited", signal == 0, "status", status,
                            "error", failure);
    return send_event(stream, "end", end, error);
}

static int send_exit(const ProcessStream *stream, const Outcome *outcome, Error *error) {
    auto_json json_t *hint = describe_message(stream->watch->record, "hint");
    const char *cause =
        has_reason(&outcome->why, "disk_full") ? outcome->why.message : json_string_value(hint);

    return send_end(stream, outcome->exit_code, outcome->signal, cause, error);
}

static int send_end_with_cause(const ProcessStream *stream, const Outcome *outcome, int code, int signal,
                               Error *error) {
    int r = send_cause(stream, outcome, error);
    if (r < 0)
        return r;
    return send_end(stream, code, signal, outcome->why.message, error);
}

/* envd starts a program through a shell, so one that cannot be run gives a shell's code. */
static int send_failed_start(const ProcessStream *stream, const Outcome *outcome, Error *error) {
    const Error *why = &outcome->why;

    if (has_reason(why, "not_found") || has_reason(why, "not_executable"))
        return send_end_with_cause(stream, outcome, outcome_exit_code(outcome), 0, error);
    return refuse(error, has_reason(why, "bad_directory") ? "bad_request" : why->reason, "%s", why->message);
}

/* The SDKs know a sandbox that is gone by the words "was not found". The words after them are the ones that
 * the SDKs add themselves when a connection to envd breaks, and that programs look for. */
static int fail_for_absence(const ProcessStream *stream, const Outcome *outcome, Error *error) {
    if (has_reason(&outcome->why, "paused"))
        error_set(
            error, ESHUTDOWN,
            "The sandbox was not found: it was paused while the command ran. Connect to the sandbox, and "
            "then to the command.");
    else
        error_set(error, ESHUTDOWN,
                  "The sandbox was not found: the sandbox was killed or reached its end of life while the "
                  "command ran. %s",
                  outcome->why.message);
    return connect_fail(stream->client, "unavailable", error);
}

static int send_ending(const ProcessStream *stream, Error *error) {
    Outcome outcome = outcome_from_json(stream->watch->record);

    wording_reword_error(&outcome.why);
    switch (outcome.status) {
    case STATUS_EXITED:
        return send_exit(stream, &outcome, error);
    case STATUS_OUT_OF_MEMORY:
    case STATUS_ABORTED:
        return send_end_with_cause(stream, &outcome, 0, SIGKILL, error);
    case STATUS_TIMED_OUT:
        return refuse(error, "timeout", "%s", outcome.why.message);
    case STATUS_FAILED:
        return send_failed_start(stream, &outcome, error);
    case STATUS_VANISHED:
    case STATUS_RUNNING:
    case STATUS_COUNT:
        break;
    }
    return fail_for_absence(stream, &outcome, error);
}

/* Returns 1 if either stream had new output. */
static int send_both_outputs(const ProcessStream *stream, Error *error) {
    int had_out = send_new_output(stream, STREAM_OUT, error);
    if (had_out < 0)
        return had_out;
    int had_err = send_new_output(stream, STREAM_ERR, error);
    return had_err != 0 ? had_err : had_out;
}

int process_send_events(ConnectStream *client, const GuestProcess *process, Watch *watch, Error *error) {
    ProcessStream stream = {client, process, watch};

    int r = send_event(&stream, "start", json_pack("{s:I}", "pid", (json_int_t)process->pid), error);
    if (r < 0)
        return r;
    watch_acknowledge(watch);
    for (;;) {
        usec_t patience;

        r = connect_tend(client, PROCESS_KEEPALIVE, &patience, error);
        if (r < 0)
            return r;
        r = send_both_outputs(&stream, error);
        if (r < 0)
            return r;
        if (r > 0) {
            watch_acknowledge(watch);
            continue;
        }
        if (watch->record)
            return send_ending(&stream, error);
        r = watch_wait(watch, patience, error);
        if (r < 0)
            return r;
    }
}
