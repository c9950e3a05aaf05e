#include "image-start.h"

#include "built-image.h"
#include "execution-record.h"
#include "execution-start.h"
#include "execution-token.h"
#include "file.h"
#include "format.h"
#include "lifecycle.h"
#include "sandbox-spec.h"
#include "save.h"

/* How much of the end of the output a failure quotes. */
#define QUOTED_OUTPUT_MAX 300

/* One execution does all the waiting. The server is its background process, so it has no timeout and does not
 * keep the sandbox from being idle. The commands are arguments, and never part of this text. A start command
 * that exits with 0 has started a daemon. The third argument is a folder to enter if it exists. */
static const char script[] = "exec >&2 </dev/null\n"
                             "cd -- \"$3\" 2>/dev/null\n"
                             "/bin/sh -c \"$1\" &\n"
                             "server=$!\n"
                             "until /bin/sh -c \"$2\"; do\n"
                             "  if [ -n \"$server\" ] && ! kill -0 \"$server\" 2>/dev/null; then\n"
                             "    wait \"$server\" || exit\n"
                             "    server=\n"
                             "  fi\n"
                             "  sleep 0.1 2>/dev/null || sleep 1\n"
                             "done\n";

typedef enum Phase {
    PHASE_NONE,
    PHASE_DUE,
    PHASE_RUNNING,
    PHASE_READY,
    PHASE_FAILED,
} Phase;

typedef struct ImageStart {
    Phase phase;
    bool fills_workspace;
    uint32_t execution;
    Outcome failure;
} ImageStart;

static ImageStart start;

static const json_t *config(void) {
    return sandbox_spec()->image.manifest;
}

int image_start_read_config(int file, Error *error) {
    Image image = {0};

    int r = built_image_read_config(file, &image, error);
    if (r < 0)
        return r;
    return sandbox_take_built_image(&image, error);
}

static bool has_commands(void) {
    return json_object_get(config(), "start_command") || json_object_get(config(), "ready_command");
}

bool image_start_begin(bool has_new_workspace) {
    if (!sandbox_spec()->boots_built_image)
        return false;
    start.fills_workspace = json_get_flag(config(), "has_workspace") && !has_new_workspace;
    if (start.fills_workspace || has_commands())
        start.phase = PHASE_DUE;
    return start.phase == PHASE_DUE;
}

static usec_t ready_timeout(void) {
    usec_t wanted = json_get_number(config(), "ready_timeout_usec", BUILT_IMAGE_READY_TIMEOUT);

    return MIN(wanted, setting_number(KEY_MAX_TIMEOUT));
}

/* Only root can keep the files' owners. The working directory may be among the files, and so not exist yet.
 */
static json_t *make_copy_request(void) {
    return json_pack("{s:[s,s,s,s],s:s,s:s}", "argv", "/bin/cp", "-a", BUILT_IMAGE_WORKSPACE "/.",
                     "/workspace/", "user", "0", "cwd", "/");
}

/* The server is the image's, so it starts as it did in the build, whichever user the caller has chosen. A
 * workspace that the caller has given may lack the image's folder. */
static json_t *make_script_request(void) {
    const char *folder = json_get_text(config(), "working_directory", "/workspace");
    bool may_be_missing = text_after(folder, "/workspace/") != NULL;

    return json_pack("{s:[s,s,s,s,s,s,s],s:s,s:s}", "argv", "/bin/sh", "-c", script, "start",
                     json_get_text(config(), "start_command", ""),
                     json_get_text(config(), "ready_command", ""), folder, "user",
                     json_get_text(config(), "user", "0"), "cwd", may_be_missing ? "/workspace" : folder);
}

static void run_next_step(void) {
    Error error = {0};
    Channel *channel;

    auto_json json_t *request = start.fills_workspace ? make_copy_request() : make_script_request();
    json_object_set_new(request, "timeout_usec", json_integer((json_int_t)ready_timeout()));
    json_object_set_new(request, "tag", json_string(BUILT_IMAGE_START_TAG));
    int r = execution_start(request, &channel, &error);
    if (r < 0) {
        start.failure = outcome_failed(&error);
        start.phase = PHASE_FAILED;
        return;
    }
    start.execution = execution_id(channel->execution);
    start.phase = PHASE_RUNNING;
    streams_run_detached(channel, (DetachOptions){0});
}

bool image_start_settle(bool *ret_ready) {
    Phase phase = start.phase;

    if (phase == PHASE_NONE || phase == PHASE_RUNNING || lifecycle_state() != STATE_RUNNING)
        return false;
    if (phase == PHASE_DUE) {
        if (save_is_in_progress() || !execution_token_prepare())
            return false;
        run_next_step();
        return true;
    }
    start.phase = PHASE_NONE;
    if (phase == PHASE_FAILED)
        lifecycle_end(start.failure);
    *ret_ready = phase == PHASE_READY;
    return true;
}

static void read_end_of_output(const Execution *execution, char *text, size_t size) {
    RunFileName name = run_file_name(execution_id(execution), STREAM_ERR);
    auto_close int file = openat(sandbox_files()->run_data, name.text, O_RDONLY | O_CLOEXEC);
    Ring ring = *execution_ring(execution, STREAM_ERR);
    uint64_t offset = ring.end - MIN(ring.end, QUOTED_OUTPUT_MAX);
    char bytes[QUOTED_OUTPUT_MAX + 1] = "";

    ring.fd = file;
    (void)ring_read(&ring, &offset, bytes, QUOTED_OUTPUT_MAX);
    for (char *newline = bytes; (newline = strchr(newline, '\n'));)
        *newline = ' ';
    const char *trimmed = text_trim(bytes);
    text_escape(text, size, trimmed, strlen(trimmed));
}

static Outcome explain_failure(const Channel *channel) {
    char output[2 * QUOTED_OUTPUT_MAX];
    const Outcome *outcome = &channel->outcome;
    Error cause = outcome->why;

    read_end_of_output(channel->execution, output, sizeof output);
    if (outcome->status == STATUS_TIMED_OUT)
        error_set(&cause, ETIME, "Its readiness check did not pass within %s.",
                  format_time(ready_timeout()).text);
    else if (outcome->status == STATUS_EXITED)
        error_set(&cause, EIO, "%s ended with the code %d.",
                  start.fills_workspace ? "The copy of its /workspace" : "Its start command",
                  outcome->exit_code);
    return outcome_new(STATUS_FAILED, "start_failed", "The image did not get ready. %.200s%s%s",
                       cause.message, output[0] ? " The last output was: " : "", output);
}

void image_start_on_execution_ended(const Channel *channel) {
    if (start.phase != PHASE_RUNNING || execution_id(channel->execution) != start.execution)
        return;
    if (channel->outcome.status == STATUS_EXITED && channel->outcome.exit_code == 0) {
        start.phase = start.fills_workspace && has_commands() ? PHASE_DUE : PHASE_READY;
        start.fills_workspace = false;
        return;
    }
    start.failure = explain_failure(channel);
    start.phase = PHASE_FAILED;
}

void image_start_done(void) {
    start = (ImageStart){0};
}
