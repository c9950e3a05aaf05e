/* Starting, describing, feeding and cancelling the executions in a tenant's sandboxes. */
#include "service-executions.h"

#include "client-launch.h"
#include "client-process.h"
#include "file.h"
#include "format.h"
#include "order.h"
#include "report.h"
#include "rights.h"
#include "spool.h"
#include "value.h"

/* A larger report counts as a transfer even before it has been read. */
#define REPORT_READ_FREELY MIB
#define CANCEL_TIMEOUT (2 * MINUTE)

ExecutionId execution_id(const char *sandbox, const char *id) {
    return (ExecutionId){.sandbox = sandbox,
                         .number = (uint32_t)strtoul(id + strlen(EXECUTION_ID_PREFIX), NULL, 10)};
}

static uint32_t number_of(const json_t *record) {
    return (uint32_t)strtoul(json_get_text(record, "id", ""), NULL, 10);
}

/* These members are absent until they are known, and in the records of older sandboxes. */
static json_t *describe_process(const json_t *record) {
    /* clang-format off */
    return json_pack("{s:O*,s:o*,s:O*,s:O*,s:O*,s:O*,s:O*}",
        "pid", json_object_get(record, "pid"),
        "cpu_seconds", describe_seconds(record, "cpu_usec"),
        "memory_peak_bytes", json_object_get(record, "memory_peak_bytes"),
        "tag", json_object_get(record, "user_tag"),
        "shell", json_object_get(record, "shell"),
        "context", json_object_get(record, "context"),
        "state_lost", json_object_get(record, "state_lost"));
    /* clang-format on */
}

static json_t *describe(const Request *request, const json_t *record) {
    json_t *created = describe_seconds(record, "started_usec");
    if (!created)
        created = json_integer(0);

    json_t *execution =
        json_pack("{s:s+,s:s,s:O,s:s,s:o,s:o,s:o*,s:o*}", "id", EXECUTION_ID_PREFIX,
                  format_count(number_of(record)).text, "object", "execution", "sandbox",
                  json_object_get(request->target.row, "id"), "command", json_get_text(record, "command", ""),
                  "created", created, "outcome", describe_outcome(record), "duration_seconds",
                  describe_seconds(record, "duration_usec"), "hint", describe_message(record, "hint"));
    (void)json_object_update_new(execution, describe_process(record));
    return execution;
}

/* Appends the interpreter's report. One that is missing or unreadable counts as empty. */
static int read_report(Request *request, const json_t *record, Buffer *report, Error *error) {
    char *text = NULL;
    size_t size = 0;

    auto_close int fd = run_open_ring(request->target.connection.run, number_of(record), STREAM_REPORT);
    if (fd < 0)
        return 0;
    off_t length = lseek(fd, 0, SEEK_END);
    if (length > (off_t)REPORT_READ_FREELY) {
        int r = request_begin_transfer(request, error);
        if (r < 0)
            return r;
    }
    if (lseek(fd, 0, SEEK_SET) < 0)
        return 0;
    if (fd_read_all(fd, REPORT_SIZE_MAX, &text, &size) >= 0)
        *report = (Buffer){.memory = (uint8_t *)text, .end = size, .capacity = size};
    /* Its description takes several times as much memory as its text. */
    if (report_is_large(report))
        return request_begin_transfer(request, error);
    return 0;
}

static int add_eval_result(Request *request, const json_t *record, json_t *execution, Error *error) {
    ON_EXIT(buffer_done) Buffer report = {0};

    int r = read_report(request, record, &report, error);
    if (r < 0)
        return r;
    json_t *eval = json_pack("{s:b}", "variables_kept", json_get_flag(record, "variables_kept"));
    report_add_to_record(eval, &report);
    if (json_is_null(json_object_get(eval, "traceback")))
        json_object_del(eval, "traceback");
    if (json_object_set_new(execution, "eval", eval) < 0)
        return error_oom(error);
    return 0;
}

int execution_describe_fully(Request *request, const json_t *record, json_t **ret, Error *error) {
    auto_json json_t *execution = describe(request, record);

    /* Only the record of an eval that has ended has this member. */
    if (json_object_get(record, "variables_kept")) {
        int r = add_eval_result(request, record, execution, error);
        if (r < 0)
            return r;
    }
    return description_return(TAKE(execution), ret, error);
}

static int read_all_records(Request *request, json_t **ret, Error *error) {
    Connection *connection = &request->target.connection;
    auto_json json_t *sandbox = NULL;

    int r = client_read_run(connection, false, &sandbox, error);
    if (r < 0)
        return r;
    return run_read_executions(connection->run, sandbox, ret, error);
}

static int read_record(Request *request, uint32_t number, json_t **ret, Error *error) {
    Connection *connection = &request->target.connection;
    auto_json json_t *sandbox = NULL;

    int r = client_read_run(connection, false, &sandbox, error);
    if (r < 0)
        return r;
    return run_read_execution(connection->run, sandbox, number, ret, error);
}

/* Returns 1 with the record of the execution that an earlier try of this request started, or 0 if there is
 * none. A record's tag is the seed of the request that started it. */
static int find_earlier_try(Request *request, json_t **ret_record, Error *error) {
    Connection *connection = &request->target.connection;
    auto_json json_t *records = NULL;

    /* The supervisor answers in order. Once it has answered this, it has handled what the earlier try
     * sent. */
    int r = client_connect(connection, &(Error){0});
    if (r >= 0)
        (void)client_call(connection, "status", NULL, CALL_TIMEOUT, NULL, &(Error){0});

    r = read_all_records(request, &records, error);
    if (r < 0)
        return r;
    for (size_t i = json_array_size(records); i > 0; i--) {
        json_t *record = json_array_get(records, i - 1);
        if (str_equal(json_get_text(record, "tag", ""), request->idempotency.seed.text)) {
            *ret_record = json_incref(record);
            return 1;
        }
    }
    return 0;
}

/* The arguments of the supervisor's verb "exec". */
static json_t *exec_arguments(const Request *request, const json_t *order, char *const *environment) {
    const json_t *terminal = json_object_get(order, "tty");
    bool is_eval = json_object_get(order, "code") != NULL;
    bool takes_input = is_eval || json_get_flag(order, "stdin");
    usec_t timeout = order_get(order, KEY_TIMEOUT, 0);
    json_t *argv = is_eval ? json_pack("[s]", "eval") : json_incref(json_object_get(order, "command"));

    json_t *arguments = json_pack(
        "{s:o,s:o,s:O*,s:O*,s:s,s:b,s:b,s:b,s:b,s:b,s:I}", "argv", argv, "environment",
        json_from_strv(environment), "user", json_object_get(order, "user"), "cwd",
        json_object_get(order, "cwd"), "tag", request->idempotency.seed.text, "eval", is_eval, "detach", true,
        "takes_input", takes_input, "lossless", json_get_flag(order, "lossless"), "has_secrets",
        order_has_secrets(order), "start_by_usec", (json_int_t)rights_latest_start(request, timeout));
    json_object_update_new(arguments, json_pack("{s:O*,s:O*,s:O*}", "shell", json_object_get(order, "shell"),
                                                "user_tag", json_object_get(order, "tag"), "wait_for_output",
                                                json_object_get(order, "wait_for_output")));
    json_object_update_new(
        arguments, json_pack("{s:O*,s:O*,s:O*}", "context", json_object_get(order, "context"), "language",
                             json_object_get(order, "language"), "tied", json_object_get(order, "tied")));
    json_object_update_new(arguments,
                           json_pack("{s:O*,s:O*}", "from_home", json_object_get(order, "from_home"), "paced",
                                     json_object_get(order, "paced")));
    if (timeout > 0)
        json_object_set_new(arguments, "timeout_usec", json_integer((json_int_t)timeout));
    if (terminal) {
        int rows = (int)json_number_value(json_object_get(terminal, "rows"));
        int columns = (int)json_number_value(json_object_get(terminal, "columns"));
        json_object_update_new(arguments, json_pack("{s:i,s:i}", "rows", rows, "columns", columns));
    }
    return arguments;
}

static int start_new(Request *request, const json_t *order, json_t **ret_record, Error *error) {
    auto_strv char **environment = NULL;
    auto_json json_t *reply = NULL;

    int r = rights_check_timeout(request, order, error);
    if (r < 0)
        return r;
    r = rights_check_age(request, order_get(order, KEY_TIMEOUT, 0), "timeout_seconds", error);
    if (r < 0)
        return r;
    r = order_environment(order, &environment, error);
    if (r < 0)
        return r;
    r = target_connect(request, error);
    if (r < 0)
        return r;

    /* An eval or a call to a shell may wait long for its turn, so this wait ends if the caller goes away. */
    request_follow_hangup(request);
    json_t *arguments = exec_arguments(request, order, environment);
    r = client_exec(&request->target.connection, arguments, &reply, error);
    client_set_interrupt(-1);
    if (r < 0)
        return r;
    /* An eval's code is sent next, on the same connection, and does not wait for the pid. */
    if (json_object_get(order, "code"))
        json_object_del(reply, "pid_follows");
    return client_await_pid(&request->target.connection, reply, ret_record, error);
}

static int start_once(Request *request, const char *sandbox, const json_t *order, json_t **ret_record,
                      Error *error) {
    int r = target_find(request, sandbox, error);
    if (r < 0)
        return r;
    if (request->idempotency.is_retry) {
        r = find_earlier_try(request, ret_record, error);
        if (r != 0)
            return r;
    }
    return start_new(request, order, ret_record, error);
}

int execution_start(Request *request, const char *sandbox, const json_t *order, json_t **ret, Error *error) {
    auto_json json_t *record = NULL;

    int r = start_once(request, sandbox, order, &record, error);
    if (r < 0)
        return r;
    return description_return(describe(request, record), ret, error);
}

/* A piece of input that fits in one message to the supervisor. */
typedef struct InputChunk {
    const void *data;
    size_t size;
    uint64_t offset; /* or INPUT_APPEND */
    bool close;
} InputChunk;

/* Replaces *state with the supervisor's answer, whose member `open` says whether the execution takes more. */
static int send_chunk(Request *request, uint32_t number, const InputChunk *chunk, json_t **state,
                      Error *error) {
    auto_json json_t *arguments = json_pack("{s:I,s:o,s:b}", "id", (json_int_t)number, "data",
                                            json_base64(chunk->data, chunk->size), "close", chunk->close);
    if (!arguments)
        return error_oom(error);
    if (chunk->offset != INPUT_APPEND) {
        int r = json_object_set_new(arguments, "offset", json_integer((json_int_t)chunk->offset));
        if (r < 0)
            return error_oom(error);
    }
    json_decref(TAKE(*state));
    return client_call(&request->target.connection, "input", TAKE(arguments), CALL_TIMEOUT, state, error);
}

/* The code is the eval's input. A retry sends all of it again, and the supervisor skips what it already
 * has. */
static int send_code(Request *request, uint32_t number, const json_t *code, Error *error) {
    size_t size = json_string_length(code), sent = 0;
    auto_json json_t *state = NULL;

    do {
        InputChunk chunk = {
            .data = json_string_value(code) + sent,
            .size = MIN(size - sent, LINK_CHUNK),
            .offset = sent,
            .close = size - sent <= LINK_CHUNK,
        };
        int r = send_chunk(request, number, &chunk, &state, error);
        if (r < 0)
            return r;
        sent += chunk.size;
    } while (sent < size && json_get_flag(state, "open"));
    return 0;
}

int execution_start_eval(Request *request, const char *sandbox, const json_t *order, json_t **ret,
                         Error *error) {
    auto_json json_t *record = NULL;

    int r = start_once(request, sandbox, order, &record, error);
    if (r < 0)
        return r;
    if (outcome_from_json(record).status == STATUS_RUNNING) {
        r = send_code(request, number_of(record), json_object_get(order, "code"), error);
        if (r < 0)
            return r;
    }
    return description_return(describe(request, record), ret, error);
}

static int parse_cursor(const char *id, uint64_t *ret) {
    const char *digits = text_after(id, EXECUTION_ID_PREFIX);
    if (!digits)
        return -EINVAL;
    return parse_count(digits, ret, &(Error){0});
}

int execution_list(Request *request, const char *sandbox, const Page *page, json_t **ret, Error *error) {
    auto_json json_t *records = NULL, *executions = json_array();
    uint64_t before = UINT64_MAX;

    int r = target_find(request, sandbox, error);
    if (r < 0)
        return r;
    r = read_all_records(request, &records, error);
    if (r < 0)
        return r;
    if (page->after) {
        r = parse_cursor(page->after, &before);
        if (r < 0)
            return refuse_cursor(&request->blame, error);
    }

    for (size_t i = json_array_size(records); i > 0; i--) {
        const json_t *record = json_array_get(records, i - 1);
        if (json_array_size(executions) > page->limit)
            break;
        if (number_of(record) < before)
            json_array_append_new(executions, describe(request, record));
    }
    return describe_page(page, executions, ret, error);
}

static int begin_watch(Request *request, uint32_t number, Watch *watch, Error *error) {
    *watch = (Watch){.connection = &request->target.connection, .id = number};
    request_follow_hangup(request);
    int r = watch_begin(watch, error);
    if (r < 0)
        return r;
    return 0;
}

int execution_watch(Request *request, ExecutionId id, Watch *watch, Error *error) {
    /* The output of a sandbox that has ended is read from its record, so -ESHUTDOWN is no failure here. */
    int r = target_find_for_execution(request, id.sandbox, id.number, error);
    if (r < 0 && r != -ESHUTDOWN)
        return r;
    *error = (Error){0};
    return begin_watch(request, id.number, watch, error);
}

int execution_watch_started(Request *request, const json_t *execution, Watch *watch, Error *error) {
    ExecutionId id = execution_id(NULL, json_get_text(execution, "id", EXECUTION_ID_PREFIX));

    return begin_watch(request, id.number, watch, error);
}

int execution_next_output(Request *request, Watch *watch, ReportReader *report, ReportOutput *ret,
                          Error *error) {
    while (!report_reader_next(report, ret)) {
        int r = watch_read_report(watch, report, error);
        if (r <= 0)
            return r;
        r = report_is_large(&report->pending) ? request_begin_transfer(request, error) : 0;
        if (r < 0)
            return r;
    }
    return 1;
}

static int add_output(Watch *watch, json_t *execution, Error *error) {
    ON_EXIT(buffer_done) Buffer out = {0}, err = {0};
    uint64_t out_dropped, err_dropped;

    int r = watch_read_all(watch, STREAM_OUT, &out, &out_dropped, error);
    if (r < 0)
        return r;
    r = watch_read_all(watch, STREAM_ERR, &err, &err_dropped, error);
    if (r < 0)
        return r;
    json_t *output = describe_output(&out, out_dropped, &err, err_dropped);
    if (json_object_set_new(execution, "output", output) < 0)
        return error_oom(error);
    return 0;
}

int execution_get(Request *request, ExecutionId id, usec_t timeout, json_t **ret, Error *error) {
    auto_json json_t *record = NULL, *execution = NULL;
    ON_EXIT(watch_done) Watch watch = {0};

    int r = execution_watch(request, id, &watch, error);
    if (r < 0)
        return r;
    r = watch_wait_for_end(&watch, timeout, error);
    if (r < 0)
        return r;
    record = json_incref(watch.record);
    if (!record) {
        r = read_record(request, id.number, &record, error);
        if (r < 0)
            return r;
    }

    r = execution_describe_fully(request, record, &execution, error);
    if (r < 0)
        return r;
    r = add_output(&watch, execution, error);
    if (r < 0)
        return r;
    *ret = TAKE(execution);
    return 0;
}

static int describe_input(Request *request, uint32_t number, const json_t *state, json_t **ret,
                          Error *error) {
    json_int_t received = (json_int_t)json_get_number(state, "received", 0);
    bool is_open = json_get_flag(state, "open");

    /* The supervisor gives the same answer for an execution that has ended and for one that never existed.
     * Only the first has a record. */
    if (!is_open) {
        auto_json json_t *record = NULL;
        int r = read_record(request, number, &record, error);
        if (r < 0)
            return r;
    }
    return description_return(json_pack("{s:I,s:b}", "received", received, "open", is_open), ret, error);
}

int execution_write(Request *request, ExecutionId id, const ExecutionInput *input, json_t **ret,
                    Error *error) {
    auto_json json_t *state = NULL;
    uint8_t block[LINK_CHUNK];
    uint64_t sent = 0;

    int r = target_find_for_execution(request, id.sandbox, id.number, error);
    if (r < 0)
        return r;
    request_follow_hangup(request);

    /* Empty input is sent too, because it may close the stream. */
    do {
        InputChunk chunk = {
            .data = input->bytes ? input->bytes + sent : block,
            .size = MIN(input->size - sent, sizeof block),
            .offset = input->offset == INPUT_APPEND ? INPUT_APPEND : input->offset + sent,
        };
        r = input->bytes ? 0 : spool_read_back(input->file, block, chunk.size, sent, error);
        if (r < 0)
            return r;
        sent += chunk.size;
        chunk.close = input->close && sent == input->size;
        r = send_chunk(request, id.number, &chunk, &state, error);
        if (r < 0)
            return r;
    } while (sent < input->size && json_get_flag(state, "open"));
    return describe_input(request, id.number, state, ret, error);
}

int execution_resize(Request *request, ExecutionId id, int rows, int columns, json_t **ret, Error *error) {
    auto_json json_t *state = NULL;

    int r = target_find_for_execution(request, id.sandbox, id.number, error);
    if (r < 0)
        return r;
    json_t *arguments =
        json_pack("{s:I,s:i,s:i}", "id", (json_int_t)id.number, "rows", rows, "columns", columns);
    r = client_call(&request->target.connection, "input", arguments, CALL_TIMEOUT, &state, error);
    if (r < 0)
        return r;
    return describe_input(request, id.number, state, ret, error);
}

/* Gives NULL for the record if the supervisor's answer has none. */
static int send_cancel(Request *request, ExecutionId id, json_t **ret_record, Error *error) {
    auto_json json_t *reply = NULL;

    int r = target_find_for_execution(request, id.sandbox, id.number, error);
    if (r < 0)
        return r;
    json_t *arguments = json_pack("{s:I}", "id", (json_int_t)id.number);
    r = client_call(&request->target.connection, "cancel", arguments, CANCEL_TIMEOUT, &reply, error);
    if (r < 0)
        return r;
    *ret_record = json_incref(json_object_get(reply, "outcome"));
    return 0;
}

int execution_cancel(Request *request, ExecutionId id, json_t **ret, Error *error) {
    auto_json json_t *record = NULL;

    int r = send_cancel(request, id, &record, error);
    bool sandbox_is_gone = r == -ESHUTDOWN;
    if (r < 0 && !sandbox_is_gone)
        return r;
    *error = (Error){0};
    if (!record) {
        r = read_record(request, id.number, &record, error);
        if (r < 0)
            return r;
    }

    /* An execution in a paused sandbox goes on after a resume, so it must not be reported as cancelled. */
    Outcome outcome = outcome_from_json(record);
    bool may_go_on = outcome.status == STATUS_RUNNING || has_reason(&outcome.why, "paused");
    if (sandbox_is_gone && may_go_on)
        return -ESHUTDOWN;
    return description_return(describe(request, record), ret, error);
}
