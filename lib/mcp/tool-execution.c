#include "tool-execution.h"

#include <sys/mman.h>

#include "client-execution.h"
#include "client-launch.h"
#include "client-process.h"
#include "client-write.h"
#include "file.h"
#include "tool-endings.h"

/* The files for long outputs are used in turn, so that they cannot fill the guest's disk. */
#define OUTPUT_FILES_MAX 32

void tool_execution_done(ToolExecution *execution) {
    long_output_done(&execution->output);
    json_decref(TAKE(execution->record));
}

static usec_t choose_timeout(const ToolCall *call) {
    uint64_t seconds = json_get_number(call->arguments, "timeout_seconds", 0);
    usec_t wanted = seconds > 0 ? seconds * SECOND : call->sandbox->timeout;

    return MIN(wanted, call->sandbox->timeout_max);
}

static int add_limits(ToolExecution *execution, json_t *request, Error *error) {
    const ToolSandbox *sandbox = execution->call->sandbox;
    usec_t start_by = FOREVER;

    execution->timeout = choose_timeout(execution->call);
    if (sandbox->admit) {
        int r = sandbox->admit(sandbox->userdata, execution->timeout, &start_by, error);
        if (r < 0)
            return r;
    }
    /* In a pipeline, a program that was refused a connection often does not decide the exit code. */
    json_t *limits = json_pack("{s:I,s:I,s:b}", "timeout_usec", (json_int_t)execution->timeout,
                               "start_by_usec", (json_int_t)start_by, "hint_on_success", true);
    if (json_object_update_new(request, limits) < 0)
        return error_oom(error);
    return 0;
}

static int open_input(const ToolExecution *execution, int *ret, Error *error) {
    if (!execution->input)
        return 0;

    auto_close int fd = memfd_create("input", MFD_CLOEXEC);
    if (fd < 0)
        return error_system(error, errno, "cannot hold the input");
    int r = pwrite_all(fd, execution->input, execution->input_size, 0);
    if (r < 0)
        return error_system(error, r, "cannot hold the input");
    *ret = take_fd(&fd);
    return 0;
}

static int start(ToolExecution *execution, json_t *request, Error *error) {
    int interrupt = client_interrupt_fd();
    auto_json json_t *reply = NULL;

    /* Cancelling a command takes its id, so the reply is awaited. An eval may wait long for its turn, and
     * does nothing before it has been sent its code. */
    if (!json_get_flag(request, "eval"))
        client_set_interrupt(-1);
    int r = client_exec(execution->call->sandbox->connection, json_incref(request), &reply, error);
    client_set_interrupt(interrupt);
    if (r < 0)
        return r;
    execution->id = (uint32_t)json_get_number(reply, "id", 0);
    return 0;
}

static int take_output(Stream stream, const void *data, size_t size, void *userdata) {
    ToolExecution *execution = userdata;

    if (stream != STREAM_REPORT)
        return long_output_add(&execution->output, data, size);
    return execution->on_report ? execution->on_report(execution, data, size) : 0;
}

static int follow(ToolExecution *execution, int input, Error *error) {
    Follower follower = {
        .input = input, .resize_fd = -1, .output = take_output, .userdata = execution, .foreground = true};
    Connection *connection = execution->call->sandbox->connection;

    mcp_call_progress(execution->call->request, "Running");
    int r = client_follow(connection, execution->id, &follower, &execution->record, error);
    if (r >= 0 || r == -EINTR)
        return r;

    /* The failure becomes a record, so that the model still gets the output. */
    Outcome outcome = client_explain(connection, r, error);
    execution->record = outcome_to_json(&outcome, json_object());
    if (!execution->record)
        return error_oom(error);
    return 0;
}

int tool_execution_run(ToolExecution *execution, json_t *request, Error *error) {
    auto_json json_t *owned = request;
    auto_close int input = -1;

    if (!owned)
        return error_oom(error);
    int r = add_limits(execution, owned, error);
    if (r < 0)
        return r;
    r = open_input(execution, &input, error);
    if (r < 0)
        return r;
    r = start(execution, owned, error);
    if (r < 0)
        return r;
    return follow(execution, input, error);
}

static bool keep_output(const ToolExecution *execution, const char *path) {
    const Buffer *bytes = &execution->output.start;
    Status status = outcome_from_json(execution->record).status;
    auto_json json_t *entry = NULL;

    if (status == STATUS_VANISHED || status == STATUS_ABORTED)
        return false;
    return client_write_whole(execution->call->sandbox->connection, path, buffer_data(bytes),
                              buffer_size(bytes), &entry, &(Error){0}) >= 0;
}

int tool_execution_set_result(ToolExecution *execution, Error *error) {
    Outcome outcome = outcome_from_json(execution->record);
    ON_EXIT(buffer_done) Buffer shown = {0};
    char path[sizeof TOOL_OUTPUT_FOLDER + 32];

    snprintf(path, sizeof path, TOOL_OUTPUT_FOLDER "/%" PRIu32 ".txt", execution->id % OUTPUT_FILES_MAX);
    bool is_kept = long_output_is_cut(&execution->output) && keep_output(execution, path);
    if (long_output_show(&execution->output, is_kept ? path : NULL, &shown) < 0)
        return error_oom(error);

    json_t *text = tool_text(&shown);
    json_t *exit_code = outcome.status == STATUS_EXITED ? json_integer(outcome.exit_code) : NULL;
    json_t *structured = json_pack("{s:O,s:s,s:o*}", "output", text, "status", status_name(outcome.status),
                                   "exit_code", exit_code);
    return tool_set_result(execution->call, text, structured, error);
}

int tool_execution_conclude(ToolExecution *execution, Error *error) {
    int r = tool_execution_set_result(execution, error);
    if (r < 0)
        return r;
    tool_explain_execution(execution->call, execution->record, execution->timeout);
    return 0;
}
