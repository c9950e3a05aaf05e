/* Writes an execution's record, its two rings of output and its interpreter's report; see sbx.run(5). */
#include "execution-record.h"

#include "agent-features.h"
#include "execution-history.h"
#include "exit-outcome.h"
#include "expiry.h"
#include "file.h"
#include "format.h"
#include "image-start.h"
#include "journal.h"
#include "main-command.h"
#include "output-log.h"
#include "output.h"
#include "refusals.h"
#include "report.h"
#include "sandbox-spec.h"
#include "status-line.h"

#define USER_TAG_MAX 256
/* The details of a full table of channels must fit in one reply. */
#define DETAILS_SIZE_MAX (12 * KIB)
/* Linux's PID_MAX_LIMIT. */
#define GUEST_PID_MAX (4 * MIB)
/* Every reader of JSON takes a number up to this one without rounding it. */
#define EXACT_NUMBER_MAX (UINT64_C(1) << 53)
#define NO_NETWORK_HINT                                                                                      \
    "The command tried the network, and this sandbox has none. Start one with --allow and the names that "   \
    "it needs, such as --allow @pypi, or with --network public (Allow= and Network= in a job file)."

struct Execution {
    uint32_t id;
    bool is_main;
    json_t *record;
    json_t *details; /* It may be NULL. */
    Ring stdout_ring, stderr_ring;
    uint32_t report_size;
    OutputLog *log;

    uint64_t earlier_refusals; /* How many the network had made when the execution started. */
    bool found_no_route;       /* The agent says that the command tried to use a network. */
    bool hints_on_success;
};

Execution *execution_new(uint32_t id, bool is_main) {
    Execution *execution = malloc(sizeof *execution);

    if (!execution)
        return NULL;
    *execution = (Execution){
        .id = id,
        .is_main = is_main,
        .stdout_ring.fd = -1,
        .stderr_ring.fd = -1,
        .earlier_refusals = refusals_count(),
    };
    return execution;
}

void execution_free(Execution **pointer) {
    Execution *execution = TAKE(*pointer);

    if (!execution)
        return;
    fd_close(&execution->stdout_ring.fd);
    fd_close(&execution->stderr_ring.fd);
    json_decref(execution->record);
    json_decref(execution->details);
    free(execution->log);
    free(execution);
}

uint32_t execution_id(const Execution *execution) {
    return execution->id;
}

bool execution_is_main(const Execution *execution) {
    return execution->is_main;
}

void execution_make_main(Execution *execution) {
    execution->is_main = true;
}

json_t *execution_record(const Execution *execution) {
    return execution->record;
}

json_t *execution_details(const Execution *execution) {
    return execution->details;
}

const Ring *execution_ring(const Execution *execution, Stream stream) {
    return stream == STREAM_OUT ? &execution->stdout_ring : &execution->stderr_ring;
}

Channel *execution_find(uint64_t id) {
    CHANNEL_EACH (channel)
        if (channel->execution && channel->execution->id == id)
            return channel;
    return NULL;
}

unsigned execution_running_count(void) {
    unsigned count = 0;

    CHANNEL_EACH (channel)
        if (channel->execution)
            count++;
    return count;
}

static int open_stream_file(const Execution *execution, Stream stream, int flags) {
    RunFileName name = run_file_name(execution->id, stream);

    return openat(sandbox_files()->run_data, name.text, flags | O_CLOEXEC, 0644);
}

static RunFileName record_file_name(uint32_t id) {
    return run_file_name(id, STREAM_IN);
}

int execution_reserve_record(uint32_t id) {
    auto_close int fd = run_reserve(sandbox_files()->run_data, record_file_name(id).text);

    return fd < 0 ? fd : 0;
}

/* A failure to write is ignored, because the clients and the journal still learn the outcome. */
static void write_record(const Channel *channel) {
    Execution *execution = channel->execution;
    RunFileName name = record_file_name(execution->id);
    int folder = sandbox_files()->run_data;

    execution->record = channel_outcome_to_json(channel, execution->record);
    /* run_write() uses up the room that was reserved, so it is for the final record alone. */
    if (channel->outcome.status == STATUS_RUNNING) {
        (void)json_write_file(folder, name.text, 0644, execution->record);
        return;
    }
    /* A record that stayed "running" would later say that the command had vanished with its sandbox. */
    if (run_write(folder, name.text, execution->record) < 0)
        (void)unlinkat(folder, name.text, 0);
}

/* Takes `command`. `names` is a request or a saved record. Its names that are not valid are left out. */
static json_t *new_record(uint32_t id, json_t *command, usec_t started, const json_t *names) {
    const char *tag = json_get_text(names, "tag", ""), *shell = json_get_text(names, "shell", "");
    const char *user_tag = json_get_text(names, "user_tag", "");
    bool has_user_tag = user_tag[0] != '\0' && strlen(user_tag) <= USER_TAG_MAX;

    /* clang-format off */
    return json_pack("{s:s,s:o,s:I,s:s*,s:s*,s:s*}",
        "id", format_count(id).text,
        "command", command,
        "started_usec", (json_int_t)started,
        "tag", name_valid(tag) ? tag : NULL,
        "shell", name_valid(shell) ? shell : NULL,
        "user_tag", has_user_tag ? user_tag : NULL);
    /* clang-format on */
}

static void set_context(Execution *execution, const char *context) {
    if (context && name_valid(context))
        json_object_set_new(execution->record, "context", json_string(context));
}

/* Copies the members that fit from a request, or from saved details. A request does not say which of its
 * variables are secrets, so if it has any, none is kept. */
static json_t *select_details(const json_t *source) {
    static const char *const members[] = {"user", "cwd", "argv", "environment"};
    json_t *details = json_object();
    size_t room = DETAILS_SIZE_MAX;

    for (size_t i = 0; i < COUNT_OF(members); i++) {
        json_t *value = json_object_get(source, members[i]);
        if (!value || (str_equal(members[i], "environment") && json_get_flag(source, "has_secrets")))
            continue;
        size_t size = json_dumpb(value, NULL, 0, JSON_COMPACT | JSON_ENCODE_ANY);
        if (size > room)
            continue;
        room -= size;
        json_object_set(details, members[i], value);
    }
    return details;
}

/* Arguments can hold secrets, so the journal gets only the program. A kept shell's call has no program: its
 * one argument is the whole text. */
static void log_start(const Execution *execution, const char *program, bool is_shell_call) {
    Fields fields = {0};

    fields_add_number(&fields, "SBX_EXECUTION", execution->id);
    journal_log(EVENT_EXECUTION_STARTED, LOG_INFO, &fields, "Execution %" PRIu32 " started: %.200s",
                execution->id, is_shell_call ? "a call in a kept shell" : program);
}

void execution_on_started(const Channel *channel, char *const *argv, const json_t *request,
                          const char *context) {
    Execution *execution = channel->execution;

    execution->record = new_record(execution->id, output_show_command(argv), now(CLOCK_REALTIME), request);
    set_context(execution, context);
    execution->details = select_details(request);
    execution->hints_on_success = json_get_flag(request, "hint_on_success");
    write_record(channel);
    if (execution->is_main)
        main_command_on_started();
    status_line_invalidate();
    log_start(execution, argv[0], json_object_get(request, "shell") != NULL);
}

bool execution_awaits_pid(const Channel *channel) {
    if (!channel->execution || channel->exited || !agent_has_feature(LINK_FEATURE_PROCESS))
        return false;
    return !json_object_get(channel->execution->record, "pid");
}

static int set_pid(Execution *execution, uint64_t pid) {
    if (pid == 0 || pid > GUEST_PID_MAX)
        return -EPROTO;
    json_object_set_new(execution->record, "pid", json_integer((json_int_t)pid));
    return 0;
}

/* An agent gets to say this once, so that it cannot make the host write the record without end. */
int execution_on_pid(const Channel *channel, const Frame *started) {
    if (!execution_awaits_pid(channel))
        return -EPROTO;
    int r = set_pid(channel->execution, frame_number(started, "pid", 0));
    if (r < 0)
        return r;
    /* An execution that is being killed gets its final record in a moment. */
    if (channel->outcome.status == STATUS_RUNNING)
        write_record(channel);
    return 0;
}

/* A ring that is missing or damaged starts out empty. */
static Ring reopen_ring(const Execution *execution, Stream stream) {
    Ring ring = {.fd = open_stream_file(execution, stream, O_RDWR)};

    if (ring.fd < 0)
        return ring;
    int r = ring_load(&ring);
    if (r < 0) {
        close(ring.fd);
        return (Ring){.fd = -1};
    }
    return ring;
}

/* A call that goes on after a save adds to the outputs that it had reported by then. */
static uint32_t stored_report_size(const Execution *execution) {
    auto_close int fd = open_stream_file(execution, STREAM_REPORT, O_RDONLY);
    if (fd < 0)
        return 0;
    off_t size = lseek(fd, 0, SEEK_END);
    return size < 0 ? 0 : (uint32_t)MIN((uint64_t)size, REPORT_SIZE_MAX);
}

Execution *execution_restore(uint32_t id, const json_t *saved_record) {
    Execution *execution = execution_new(id, false);

    if (!execution)
        return NULL;
    /* A user may have written the saved record, so only the known members are taken from it. */
    json_t *command = json_string(json_get_text(saved_record, "command", ""));
    execution->record =
        new_record(id, command, json_get_number(saved_record, "started_usec", 0), saved_record);
    (void)set_pid(execution, json_get_number(saved_record, "pid", 0));
    set_context(execution, json_get_text(saved_record, "context", NULL));
    execution->report_size = stored_report_size(execution);
    execution->stdout_ring = reopen_ring(execution, STREAM_OUT);
    execution->stderr_ring = reopen_ring(execution, STREAM_ERR);
    (void)execution_reserve_record(id);
    return execution;
}

void execution_restore_details(Execution *execution, const json_t *saved_details) {
    execution->details = select_details(saved_details);
}

void execution_log_output(Execution *execution) {
    execution->log = output_log_new();
}

void execution_store_output(Execution *execution, const Frame *frame) {
    Ring *ring = frame->stream == STREAM_OUT ? &execution->stdout_ring : &execution->stderr_ring;

    /* A stream that stays empty gets no file. If this fails, the ring counts the bytes as dropped. */
    if (ring->fd < 0)
        ring->fd = open_stream_file(execution, frame->stream, O_WRONLY | O_CREAT);
    ring_append(ring, frame->payload, frame->size);
    if (execution->log)
        output_log_write(execution->log, frame->stream, frame->payload, frame->size);
}

/* The report is the guest's JSON, and only its reader parses it. That skips a line that is cut short. */
void execution_store_report(Execution *execution, const Frame *frame) {
    if (frame->size > REPORT_SIZE_MAX - execution->report_size)
        return;
    auto_close int fd = open_stream_file(execution, STREAM_REPORT, O_WRONLY | O_CREAT);
    (void)pwrite_all(fd, frame->payload, frame->size, execution->report_size);
    execution->report_size += frame->size;
}

/* The guest may lie about its own command. A figure that cannot be true is left out. */
static void add_figure(Execution *execution, const char *member, uint64_t value, uint64_t most) {
    if (value <= most)
        json_object_set_new(execution->record, member, json_integer((json_int_t)value));
}

void execution_on_exit(const Channel *channel, const Frame *exit) {
    Execution *execution = channel->execution;

    execution->found_no_route = frame_number(exit, "no_route", 0) != 0;
    add_figure(execution, "cpu_usec", frame_number(exit, "cpu_usec", UINT64_MAX), EXACT_NUMBER_MAX);
    add_figure(execution, "memory_peak_bytes", frame_number(exit, "memory_peak", UINT64_MAX),
               sandbox_machine()->memory);
    if (channel->kind == CHANNEL_EVAL)
        json_object_set_new(execution->record, "variables_kept", json_boolean(exit_kept_variables(exit)));
}

static bool command_failed(const Outcome *outcome) {
    if (outcome->status == STATUS_EXITED)
        return outcome->exit_code != 0;
    return outcome->status == STATUS_TIMED_OUT;
}

/* Says in the record if the network may be why the command failed. */
static void add_network_hint(const Execution *execution) {
    json_t *hint = NULL;

    if (sandbox_machine()->has_network) {
        usec_t started = json_get_number(execution->record, "started_usec", 0);
        hint = refusals_hint(execution->earlier_refusals, started);
    } else if (execution->found_no_route) {
        hint = json_string(NO_NETWORK_HINT);
        /* Nobody sees a job file's record at the time. With a network, the refusals are in the journal. */
        if (execution->log)
            journal_log(EVENT_WARNING, LOG_NOTICE, NULL, NO_NETWORK_HINT);
    }
    if (hint)
        json_object_set_new(execution->record, "hint", hint);
}

static void add_totals(const Execution *execution, usec_t duration) {
    const Ring *out = &execution->stdout_ring, *err = &execution->stderr_ring;

    json_t *totals = json_pack("{s:I,s:I,s:I,s:I,s:I}", "duration_usec", (json_int_t)duration, "stdout_bytes",
                               (json_int_t)out->end, "stdout_dropped", (json_int_t)out->start, "stderr_bytes",
                               (json_int_t)err->end, "stderr_dropped", (json_int_t)err->start);
    json_object_update_new(execution->record, totals);
}

static uint32_t stored_bytes(const Execution *execution) {
    uint64_t out = MIN(execution->stdout_ring.end, RING_SIZE);
    uint64_t err = MIN(execution->stderr_ring.end, RING_SIZE);

    return (uint32_t)(out + err) + execution->report_size;
}

static void log_ending(const Channel *channel, usec_t duration) {
    uint32_t id = channel->execution->id;
    Fields fields = {0};
    char what[32];

    snprintf(what, sizeof what, "Execution %" PRIu32 " ended", id);
    fields_add_number(&fields, "SBX_EXECUTION", id);
    fields_add_number(&fields, "SBX_DURATION_USEC", duration);
    journal_log_outcome(EVENT_EXECUTION_ENDED, &fields, what, &channel->outcome);
}

void execution_finish(const Channel *channel) {
    Execution *execution = channel->execution;
    usec_t current = now(CLOCK_MONOTONIC);
    usec_t duration = current - channel->started;

    if (execution->log)
        output_log_finish(execution->log);
    if (execution->hints_on_success || command_failed(&channel->outcome))
        add_network_hint(execution);
    add_totals(execution, duration);
    write_record(channel);
    execution_history_add((FinishedExecution){execution->id, stored_bytes(execution)});

    /* The main command's outcome reaches the journal as the sandbox's own ending. */
    if (execution->is_main)
        main_command_on_ended(&channel->outcome, channel->guest_errno);
    else
        log_ending(channel, duration);
    image_start_on_execution_ended(channel);
    if (channel->outlasts_default_ttl)
        expiry_allow_for_results(current);
    status_line_invalidate();
}
