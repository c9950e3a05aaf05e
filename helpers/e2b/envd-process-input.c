#include "envd-process-input.h"

#include <signal.h>

#include "client-process.h"
#include "connect-call.h"
#include "envd-process-table.h"

#define DEFAULT_ROWS 24
#define DEFAULT_COLUMNS 80
/* A process that is stuck in the kernel, or whose client does not read, may take longer to end. */
#define KILL_WAIT (2 * SECOND)

int terminal_size_parse(const json_t *pty, TerminalSize *ret, Error *error) {
    json_int_t rows = 0, columns = 0;

    int r = connect_unpack(pty, error, "{s?{s?I,s?I}}", "size", "rows", &rows, "cols", &columns);
    if (r < 0)
        return r;
    if (MIN(rows, columns) < 0 || MAX(rows, columns) > UINT16_MAX)
        return refuse(error, "bad_request", "a terminal's rows and cols must be from 0 to %d", UINT16_MAX);
    *ret = (TerminalSize){.rows = (int)rows ?: DEFAULT_ROWS, .columns = (int)columns ?: DEFAULT_COLUMNS};
    return 0;
}

/* Reads a unary call's message, and finds the process that it is about. */
static int begin_call(Call *call, json_t **ret_message, GuestProcess *ret, Error *error) {
    int r = connect_read_request(call, ret_message, error);
    if (r < 0)
        return r;
    return process_find(call, *ret_message, ret, error);
}

/* `message` has the member "input". */
static int write_input(Call *call, const GuestProcess *process, const json_t *message, Error *error) {
    const char *member = process->has_terminal ? "pty" : "stdin";
    const json_t *encoded = json_object_get(json_object_get(message, "input"), member);
    ON_EXIT(buffer_done) Buffer bytes = {0};
    auto_json json_t *state = NULL;

    if (!encoded)
        return refuse(error, "bad_request",
                      "process %" PRIu64 " has %s terminal, so its input must be sent as %s", process->pid,
                      process->has_terminal ? "a" : "no", member);
    if (json_from_base64(encoded, &bytes) < 0)
        return refuse(error, "bad_request", "the input must be in base64");

    ExecutionInput input = {
        .bytes = buffer_data(&bytes), .size = buffer_size(&bytes), .offset = INPUT_APPEND};
    int r = execution_write(&call->request, process->id, &input, &state, error);
    if (r < 0)
        return r;
    if (!json_get_flag(state, "open"))
        return refuse(error, "bad_request",
                      "the input of process %" PRIu64 " is closed, or it was started without stdin",
                      process->pid);
    return 0;
}

int envd_send_input(Call *call, Error *error) {
    auto_json json_t *message = NULL;
    GuestProcess process;

    int r = begin_call(call, &message, &process, error);
    if (r < 0)
        return r;
    r = write_input(call, &process, message, error);
    if (r < 0)
        return r;
    return connect_reply(call, json_object(), error);
}

/* `process` has no pid until a message has selected one. */
static int take_input_message(Call *call, const json_t *message, GuestProcess *process, Error *error) {
    const json_t *start = json_object_get(message, "start"), *data = json_object_get(message, "data");

    if (start)
        return process_find(call, start, process, error);
    if (data && process->pid != 0)
        return write_input(call, process, data, error);
    if (json_object_get(message, "keepalive"))
        return 0;
    return refuse(error, "bad_request", "the messages must be a start, and then data or keepalive");
}

static int pass_input_on(ConnectStream *stream, Error *error) {
    GuestProcess process = {0};

    for (;;) {
        auto_json json_t *message = NULL;

        int r = connect_receive(stream, &message, error);
        if (r < 0)
            return r;
        if (r == 0)
            return connect_send(stream, json_object(), error);
        r = take_input_message(stream->call, message, &process, error);
        if (r < 0)
            return r;
    }
}

int envd_stream_input(Call *call, Error *error) {
    return connect_serve_stream(call, pass_input_on, error);
}

int envd_close_stdin(Call *call, Error *error) {
    static const ExecutionInput end = {.bytes = (const uint8_t *)"", .offset = INPUT_APPEND, .close = true};
    auto_json json_t *message = NULL, *state = NULL;
    GuestProcess process;

    int r = begin_call(call, &message, &process, error);
    if (r < 0)
        return r;
    if (process.has_terminal)
        return refuse(error, "bad_request", "a terminal's input cannot be closed; send it Ctrl-D (0x04)");
    r = execution_write(&call->request, process.id, &end, &state, error);
    if (r < 0)
        return r;
    return connect_reply(call, json_object(), error);
}

int envd_update(Call *call, Error *error) {
    auto_json json_t *message = NULL, *state = NULL;
    GuestProcess process;
    TerminalSize size = {0};

    int r = begin_call(call, &message, &process, error);
    if (r < 0)
        return r;
    const json_t *terminal = json_object_get(message, "pty");
    if (!terminal)
        return connect_reply(call, json_object(), error);

    r = terminal_size_parse(terminal, &size, error);
    if (r < 0)
        return r;
    r = execution_resize(&call->request, process.id, size.rows, size.columns, &state, error);
    if (r < 0)
        return r;
    return connect_reply(call, json_object(), error);
}

/* A value of an enum is its name or its number, and these numbers are Linux's. */
static int read_signal(const json_t *message, Error *error) {
    const char *name = json_get_text(message, "signal", "");
    uint64_t number = json_get_number(message, "signal", 0);

    if (str_equal(name, "SIGNAL_SIGKILL") || number == SIGKILL)
        return SIGKILL;
    if (str_equal(name, "SIGNAL_SIGTERM") || number == SIGTERM)
        return SIGTERM;
    return refuse(error, "unimplemented", "the signal must be SIGNAL_SIGKILL or SIGNAL_SIGTERM");
}

/* A client expects that a process which it has killed is gone from its next list. */
static void await_end(Connection *connection, uint32_t id) {
    ON_EXIT(watch_done) Watch watch = {.connection = connection, .id = id};
    Error ignored = {0};

    if (watch_begin(&watch, &ignored) >= 0)
        (void)watch_wait_for_end(&watch, KILL_WAIT, &ignored);
}

int envd_send_signal(Call *call, Error *error) {
    Connection *connection = &call->request.target.connection;
    auto_json json_t *message = NULL, *record = NULL;
    GuestProcess process;

    int r = begin_call(call, &message, &process, error);
    if (r < 0)
        return r;
    int signal = read_signal(message, error);
    if (signal < 0)
        return signal;

    /* As in envd, what the process has started in the background goes on. */
    SignalOrder order = {
        .execution = process.id.number, .signal = signal, .main_only = true, .ends_wait = true};
    r = client_signal(connection, &order, &record, error);
    if (r < 0)
        return r;
    if (signal == SIGKILL)
        await_end(connection, process.id.number);
    return connect_reply(call, json_object(), error);
}
