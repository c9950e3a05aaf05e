/* The reply has one JSON object on each line.
 *
 * E2B's clients send no timeout. They hang up, and expect the cell to be interrupted. The cell is tied to
 * this process's connection to the supervisor, so that happens however this process ends. */
#include "interpreter-execute.h"

#include "failure.h"
#include "interpreter-contexts.h"
#include "interpreter-events.h"
#include "members.h"
#include "service-executions.h"

#define KEEPALIVE_INTERVAL (5 * SECOND)
#define TEXT_BLOCK (16 * KIB)
#define WRITE_SIZE (32 * KIB)
/* Python's SDK also ends a line at U+2028 and its like, and JavaScript's decodes each packet by itself. So
 * only ASCII is safe. The default precision gives every float back exactly. */
#define EVENT_FLAGS (JSON_COMPACT | JSON_ENSURE_ASCII)

/* The first bytes of a character, which wait for the rest. */
typedef struct HeldBytes {
    uint8_t bytes[3];
    size_t size;
} HeldBytes;

typedef struct Cell {
    Call *call;
    Watch watch;
    ReportReader report;
    HeldBytes held[STDIO_COUNT];
    Buffer unsent;
    Error *write_error; /* For the writes that jansson asks for. */
    int write_result;
} Cell;

static void cell_done(Cell *cell) {
    watch_done(&cell->watch);
    report_reader_done(&cell->report);
    buffer_done(&cell->unsent);
}

/* Sending */

static int begin_reply(Call *call, Error *error) {
    if (call->reply_state != REPLY_NOT_BEGUN)
        return 0;
    return call_begin_stream(call, 200, "application/x-ndjson", REPLY_SIZE_UNKNOWN, error);
}

static int flush(Cell *cell, Error *error) {
    Buffer *unsent = &cell->unsent;

    int r = call_write(cell->call, buffer_data(unsent), buffer_size(unsent), error);
    buffer_consume(unsent, buffer_size(unsent));
    return r;
}

static int on_json_text(const char *text, size_t size, void *userdata) {
    Cell *cell = userdata;

    if (buffer_append(&cell->unsent, text, size) < 0)
        return -1;
    if (buffer_size(&cell->unsent) < WRITE_SIZE)
        return 0;
    cell->write_result = flush(cell, cell->write_error);
    return cell->write_result < 0 ? -1 : 0;
}

/* Takes the event. A large one is sent in pieces, so that its text is never in memory whole. */
static int send_event(Cell *cell, json_t *event, Error *error) {
    auto_json json_t *owned = event;

    cell->write_error = error;
    int r = json_dump_callback(owned, on_json_text, cell, EVENT_FLAGS);
    if (cell->write_result < 0)
        return cell->write_result;
    if (r < 0 || buffer_append(&cell->unsent, "\n", 1) < 0)
        return error_oom(error);
    return flush(cell, error);
}

static int send_mark(Cell *cell, const char *type, Error *error) {
    return send_event(cell, json_pack("{s:s}", "type", type), error);
}

/* Following the cell */

static int send_gap(Cell *cell, uint64_t dropped, Error *error) {
    char remark[128];

    snprintf(remark, sizeof remark, "The host could not keep %" PRIu64 " bytes of this cell's output.\n",
             dropped);
    return send_event(cell, event_of_text("stderr", remark, strlen(remark)), error);
}

/* Passes on one block of a stream. Returns 1 if there may be more. */
static int send_text(Cell *cell, Stream stream, Error *error) {
    HeldBytes *held = &cell->held[stream];
    uint8_t block[TEXT_BLOCK];
    uint64_t dropped = 0;

    memcpy(block, held->bytes, held->size);
    ssize_t n =
        watch_read(&cell->watch, stream, block + held->size, sizeof block - held->size, &dropped, error);
    if (n < 0)
        return (int)n;
    int r = dropped > 0 ? send_gap(cell, dropped, error) : 0;
    if (r < 0)
        return r;

    size_t size = held->size + (size_t)n;
    bool has_ended = n == 0 && cell->watch.record;
    held->size = has_ended ? 0 : measure_unfinished_character(block, size);
    size -= held->size;
    memcpy(held->bytes, block + size, held->size);
    if (size > 0) {
        r = send_event(cell, event_of_text(stream == STREAM_OUT ? "stdout" : "stderr", block, size), error);
        if (r < 0)
            return r;
    }
    return n > 0;
}

/* Passes on the next output of a cell that still runs. Returns 1 if there was one. */
static int send_live_output(Cell *cell, Error *error) {
    ReportOutput output;

    int r = execution_next_output(&cell->call->request, &cell->watch, &cell->report, &output, error);
    if (r <= 0)
        return r;
    auto_json json_t *bundle = output.bundle;
    r = send_event(cell, event_of_output(bundle, output.is_main), error);
    return r < 0 ? r : 1;
}

/* Passes on all that has arrived. Text goes first, because the guest sends it before a later output. */
static int send_arrivals(Cell *cell, Error *error) {
    for (;;) {
        int more_out = send_text(cell, STREAM_OUT, error);
        if (more_out < 0)
            return more_out;
        int more_err = send_text(cell, STREAM_ERR, error);
        if (more_err < 0)
            return more_err;
        if (more_out || more_err) {
            watch_acknowledge(&cell->watch);
            continue;
        }
        if (cell->watch.record)
            return 0;
        int r = send_live_output(cell, error);
        if (r <= 0)
            return r;
    }
}

static int follow_to_end(Cell *cell, Error *error) {
    for (;;) {
        int r = send_arrivals(cell, error);
        if (r < 0 || cell->watch.record)
            return r;
        r = watch_wait(&cell->watch, KEEPALIVE_INTERVAL, error);
        if (r == 0)
            r = send_mark(cell, "keepalive", error);
        if (r < 0)
            return r;
    }
}

static int send_remaining_outputs(Cell *cell, const json_t *eval, Error *error) {
    const json_t *outputs = json_object_get(eval, "outputs");
    uint64_t main_output = json_get_number(eval, "main_output", UINT64_MAX);

    for (size_t i = cell->report.output_count; i < json_array_size(outputs); i++) {
        int r = send_event(cell, event_of_output(json_array_get(outputs, i), i == main_output), error);
        if (r < 0)
            return r;
    }
    return 0;
}

/* A cell is aborted by a restart of its context, and also by the end of its sandbox. */
static bool sandbox_has_gone(Cell *cell) {
    Status status = outcome_from_json(cell->watch.record).status;
    auto_json json_t *state = NULL;

    if (status != STATUS_ABORTED)
        return status == STATUS_VANISHED;
    (void)client_call(cell->watch.connection, "status", NULL, CALL_TIMEOUT, &state, &(Error){0});
    return !str_equal(json_get_text(state, "state", ""), "running");
}

static int send_ending(Cell *cell, Error *error) {
    auto_json json_t *execution = NULL;
    json_t *event;
    size_t i;

    buffer_done(&cell->report.pending);
    int r = execution_describe_fully(&cell->call->request, cell->watch.record, &execution, error);
    if (r < 0)
        return r;
    r = send_remaining_outputs(cell, json_object_get(execution, "eval"), error);
    if (r < 0)
        return r;

    auto_json json_t *events = events_of_ending(execution);
    if (!events)
        return error_oom(error);
    json_array_foreach (events, i, event) {
        r = send_event(cell, json_incref(event), error);
        if (r < 0)
            return r;
    }
    /* Only a connection that is cut makes the SDKs ask whether the sandbox still runs, and then raise. */
    if (sandbox_has_gone(cell))
        return client_gone(error);
    return send_mark(cell, "end_of_execution", error);
}

/* Starting */

static int read_variables(const json_t *body, json_t **variables, Error *error) {
    const json_t *value;
    const char *name;

    int r = member_text_map(body, "env_vars", variables, error);
    if (r < 0)
        return r;
    json_object_foreach (*variables, name, value)
        if (strchr(name, '='))
            return refuse(error, "bad_request", "env_vars: '%.64s' is not a name for a variable", name);
    return 0;
}

static int start_cell(Call *call, json_t **ret_execution, Error *error) {
    auto_json json_t *body = NULL, *order = NULL;
    CodeContext context = {0};

    int r = call_read_json(call, &body, error);
    if (r < 0)
        return r;
    json_t *code = json_object_get(body, "code"), *variables = NULL;
    if (!json_is_string(code))
        return refuse(error, "bad_request", "code is required, and must be a string");
    r = read_variables(body, &variables, error);
    if (r < 0)
        return r;
    r = code_context_choose(call, body, &context, error);
    if (r < 0)
        return r;
    order = code_context_order(call, &context, code, variables);
    if (!order)
        return error_oom(error);

    /* The cell may wait long for its turn, and the SDKs allow less time for the reply's head than for a cell.
     */
    r = context.is_busy ? begin_reply(call, error) : 0;
    if (r < 0)
        return r;
    return execution_start_eval(&call->request, call->sandbox.id, order, ret_execution, error);
}

/* For a cell that was refused after its reply had begun. */
static int send_refusal(Cell *cell, int result, Error *error) {
    Error refusal = *error;

    (void)failure_explain(cell->call, result, &refusal);
    int r = send_event(cell, event_of_error("ExecutionAborted", refusal.message), error);
    if (r < 0)
        return r;
    return send_mark(cell, "end_of_execution", error);
}

int interpreter_execute(Call *call, Error *error) {
    ON_EXIT(cell_done) Cell cell = {.call = call};
    auto_json json_t *execution = NULL;

    int r = start_cell(call, &execution, error);
    if (r < 0 && r != -ESHUTDOWN && r != -EINTR && call->reply_state == REPLY_STREAMING)
        return send_refusal(&cell, r, error);
    if (r < 0)
        return r;
    r = execution_watch_started(&call->request, execution, &cell.watch, error);
    if (r < 0)
        return r;
    r = begin_reply(call, error);
    if (r < 0)
        return r;
    call_trim_memory(call);
    r = follow_to_end(&cell, error);
    if (r < 0)
        return r;
    return send_ending(&cell, error);
}
