/* Starts, times, kills and ends channels. channel-streams.c moves their data.
 *
 * The agent ends a channel with two frames. EXIT says that the process is gone, and CLOSE follows its last
 * output. Only both together give the status `exited`. */
#include "channel-table.h"

#include "agent-features.h"
#include "agent-link.h"
#include "context-table.h"
#include "execution-record.h"
#include "exit-outcome.h"
#include "expiry.h"
#include "format.h"
#include "lifecycle.h"
#include "link-features.h"
#include "lost-executions.h"
#include "sandbox-spec.h"
#include "save.h"
#include "shell-table.h"
#include "sleep.h"
#include "tunnel.h"

#define START_SIZE_MAX (LINK_PAYLOAD_MAX - 4 * KIB)
/* Requests wait for a place in a full table, until no place has changed hands for this long. */
#define TURNOVER_TIMEOUT (30 * SECOND)
/* A paced execution waits this long for the client that started it to attach. */
#define PACER_TIMEOUT MINUTE
#define INTERRUPTS_MAX 5
#define INTERRUPT_INTERVAL SECOND

typedef struct ChannelTable {
    LIST_HEAD(, Channel) channels;
    unsigned count;
    uint32_t last_id;
    usec_t last_added;
} ChannelTable;

static ChannelTable table;

Channel *channel_first(void) {
    return LIST_FIRST(&table.channels);
}

unsigned channel_count(void) {
    return table.count;
}

bool channels_are_active(void) {
    CHANNEL_EACH (channel)
        if (channel->kind != CHANNEL_OBSERVATION && !sleep_overlooks(channel))
            return true;
    return false;
}

bool channels_should_wait(void) {
    if (table.count < CHANNELS_MAX)
        return false;
    return save_is_in_progress() || now(CLOCK_MONOTONIC) < table.last_added + TURNOVER_TIMEOUT;
}

uint32_t channels_last_id(void) {
    return table.last_id;
}

void channels_restore_last_id(uint32_t id) {
    table.last_id = id;
}

static bool has_outcome(const Channel *channel) {
    return channel->outcome.status != STATUS_RUNNING;
}

json_t *channel_outcome_to_json(const Channel *channel, json_t *object) {
    object = outcome_to_json(&channel->outcome, object);
    agent_errno_to_json(object, channel->guest_errno);
    return object;
}

/* Returns NULL if the table is full, or memory has run out. */
static Channel *add_channel(uint32_t id, const ChannelOptions *options) {
    usec_t current = now(CLOCK_MONOTONIC);

    if (table.count >= CHANNELS_MAX)
        return NULL;
    Channel *channel = malloc(sizeof *channel);
    if (!channel)
        return NULL;
    *channel = (Channel){
        .id = id,
        .kind = options->kind,
        .terminal = options->terminal,
        .outlasts_default_ttl = options->outlasts_default_ttl,
        .started = current,
        .timeout = options->timeout,
        .deadline = usec_add(current, options->timeout),
        .outcome.status = STATUS_RUNNING,
        .streams.input_ended_at = FOREVER,
        .execution = options->execution,
    };
    LIST_INSERT_HEAD(&table.channels, channel, entry);
    table.count++;
    table.last_added = current;
    return channel;
}

static void remove_channel(Channel *channel) {
    LIST_REMOVE(channel, entry);
    table.count--;
    execution_free(&channel->execution);
    free(channel);
}

static int check_can_start(ChannelKind kind, const Fields *start, Error *error) {
    int r = agent_check_channel(kind, error);
    if (r < 0)
        return r;
    if (buffer_size(&start->buffer) > START_SIZE_MAX) {
        error_set(error, E2BIG, "the command and its environment pass the limit of 2M; pass data in a file");
        return error_reason(error, E2BIG, "bad_request");
    }
    if (start->failed) {
        error_oom(error);
        return error_reason(error, ENOMEM, "no_resources");
    }
    return 0;
}

int channel_start(const ChannelOptions *options, Fields *start, Channel **ret, Error *error) {
    int r = check_can_start(options->kind, start, error);
    if (r < 0) {
        buffer_done(&start->buffer);
        return r;
    }
    table.last_id++;
    Channel *channel = add_channel(table.last_id & ~TUNNEL_BIT, options);
    if (!channel) {
        buffer_done(&start->buffer);
        error_set(error, EBUSY,
                  "the sandbox runs its limit of %d commands and copies at once; wait for one, or cancel one",
                  CHANNELS_MAX);
        return error_reason(error, EBUSY, "no_resources");
    }

    agent_send_fields(FRAME_START, channel->id, start);
    /* The guest can get to work while the supervisor writes the record. */
    agent_link_flush();
    *ret = channel;
    return 0;
}

/* Killing the interpreter or a shell would lose its state, so a call to it is first interrupted a few times.
 */
static bool is_interrupted_first(const Channel *channel) {
    return channel->kind == CHANNEL_EVAL || channel_shell(channel) != NULL;
}

static void send_kill(Channel *channel) {
    bool gently = is_interrupted_first(channel) && channel->kills_sent < INTERRUPTS_MAX;
    /* The end of a save postpones every deadline by the whole time that the save took. */
    usec_t from = save_is_in_progress() ? save_began() : now(CLOCK_MONOTONIC);
    Fields fields = {0};

    channel->kills_sent++;
    channel->deadline = from + (gently ? INTERRUPT_INTERVAL : GRACE);
    fields_add_number(&fields, "gently", gently);
    agent_send_fields(FRAME_KILL, channel->id, &fields);
}

void channel_kill(Channel *channel, Outcome outcome) {
    streams_stop_waiting_for_reader(channel);
    if (has_outcome(channel))
        return;
    channel->outcome = outcome;
    send_kill(channel);
}

static json_t *describe_ending(const Channel *channel) {
    json_t *record = channel->execution ? execution_record(channel->execution) : NULL;

    if (record)
        return json_incref(record);
    return channel_outcome_to_json(channel, json_object());
}

/* Tells the channel's clients how it ended, and frees it. */
static void finish_channel(Channel *channel) {
    if (channel->execution)
        execution_finish(channel);
    CLIENT_EACH (client)
        if (client->channel == channel)
            control_reply(client, json_pack("{s:o}", "outcome", describe_ending(channel)));
    if (channel->kind != CHANNEL_OBSERVATION)
        expiry_note_activity();
    remove_channel(channel);
}

/* Whether it is a call to the interpreter whose code had not all been sent to the guest by that time. */
static bool lacked_code_at(const Channel *channel, usec_t time) {
    return channel->kind == CHANNEL_EVAL && channel->streams.input_ended_at >= time;
}

static Outcome outcome_of_ending(const Channel *channel, const Outcome *ending) {
    if (!str_equal(ending->why.reason, "paused"))
        return *ending;
    if (channel->execution && save_order()->disks_only)
        return outcome_lost_with_memory();
    if (lacked_code_at(channel, save_began()))
        return outcome_dropped_by_pause(sandbox_name());
    if (channel->execution && save_order()->for_rollback)
        return lost_execution_hold_for_rollback(channel->execution);
    return *ending;
}

void channels_finish_all(const Outcome *ending) {
    Channel *channel;

    while ((channel = channel_first())) {
        /* A timeout or a cancel stands. An exit does not, because its output never arrived whole. */
        Status status = channel->outcome.status;
        if (status != STATUS_TIMED_OUT && status != STATUS_ABORTED) {
            channel->outcome = outcome_of_ending(channel, ending);
            channel->guest_errno = 0;
        }
        finish_channel(channel);
    }
}

static int on_exit_frame(Channel *channel, const Frame *exit) {
    if (channel->exited)
        return -EPROTO;
    channel->exited = true;
    channel->deadline = now(CLOCK_MONOTONIC) + setting_number(KEY_AGENT_TIMEOUT);
    if (!has_outcome(channel)) {
        channel->outcome = exit_outcome(exit);
        channel->guest_errno = agent_errno(exit);
    }
    if (channel->kind == CHANNEL_EVAL) {
        exit_outcome_explain_interpreter(&channel->outcome, exit);
        contexts_on_exit(channel, exit);
    }
    if (channel_shell(channel))
        shells_on_exit(channel, exit, &channel->outcome);
    if (channel->execution)
        execution_on_exit(channel, exit);
    return 0;
}

static Channel *find_channel(uint32_t id) {
    CHANNEL_EACH (channel)
        if (channel->id == id)
            return channel;
    return NULL;
}

int channels_on_frame(const Frame *frame) {
    /* The channels will be told that the VM was ended, whatever its agent still says. */
    if (lifecycle_is_ending())
        return 0;
    Channel *channel = find_channel(frame->channel);
    if (!channel)
        return -EPROTO;

    switch (frame->type) {
    case FRAME_DATA:
        return streams_on_guest_data(channel, frame);
    case FRAME_CREDIT:
        return streams_on_guest_credit(channel, frame);
    case FRAME_STARTED:
        return execution_on_pid(channel, frame);
    case FRAME_EXIT:
        return on_exit_frame(channel, frame);
    case FRAME_CLOSE:
        if (!channel->exited)
            return -EPROTO;
        finish_channel(channel);
        return 0;
    default:
        return -EPROTO;
    }
}

void channels_postpone(usec_t time) {
    table.last_added += time;
    CHANNEL_EACH (channel) {
        channel->deadline = usec_add(channel->deadline, time);
        channel->started += time;
    }
}

void channels_take_over(void) {
    CHANNEL_EACH (channel) {
        /* The end of its input would make the interpreter run the part of the code that it has. */
        if (!lacked_code_at(channel, FOREVER))
            streams_end_unused_input(channel);
        else if (!has_outcome(channel))
            channel->outcome = outcome_new(STATUS_ABORTED, NULL,
                                           "The code did not run: the sandbox was saved before all of it had "
                                           "arrived.");
        /* A copy cannot go on without its client. */
        if (!channel->execution && !has_outcome(channel))
            channel->outcome = outcome_aborted();
        if (has_outcome(channel) && !channel->exited)
            send_kill(channel);
    }
}

/* Deadlines */

/* After its exit, a channel has one AgentTimeout= for the rest of its output. A slow reader stops that clock,
 * but nothing that the guest does may wind it back. */
static void allow_for_slow_reader(Channel *channel, usec_t current) {
    if (channel->stalled_since > 0)
        channel->deadline += current - channel->stalled_since;
    bool is_stalled = channel->exited && streams_wait_for_reader(channel);
    channel->stalled_since = is_stalled ? current : 0;
}

static Outcome timeout_outcome(const Channel *channel) {
    Formatted timeout = format_time(channel->timeout);

    if (channel->kind == CHANNEL_EVAL)
        return outcome_new(
            STATUS_TIMED_OUT, NULL,
            "The code ran past its timeout of %s and was interrupted. Make it faster, or allow "
            "more with --timeout.",
            timeout.text);
    return outcome_new(STATUS_TIMED_OUT, NULL,
                       "The command ran past its timeout of %s and was killed, with all that it had started. "
                       "Make it faster, or allow more with --timeout.",
                       timeout.text);
}

/* After the interrupts, a call gets one real kill. */
static bool has_kills_left(const Channel *channel) {
    return is_interrupted_first(channel) && !channel->exited && channel->kills_sent <= INTERRUPTS_MAX;
}

static void on_deadline(Channel *channel) {
    if (!has_outcome(channel))
        channel_kill(channel, timeout_outcome(channel));
    else if (has_kills_left(channel))
        send_kill(channel);
    else
        lifecycle_end(outcome_vanished(
            "vm_died", "its guest did not end a command when told to, so the host ended the VM"));
}

/* Returns the channel's next deadline. */
static usec_t settle_channel(Channel *channel, usec_t current) {
    /* A reader that never comes back must not keep a lossless execution for ever. */
    usec_t reader_deadline = usec_add(channel->started, channel->timeout);
    if (streams_lack_pacer(channel))
        reader_deadline = MIN(reader_deadline, channel->started + PACER_TIMEOUT);
    if (current >= reader_deadline)
        streams_stop_waiting_for_reader(channel);
    usec_t next = channel->streams.lossless ? reader_deadline : FOREVER;

    allow_for_slow_reader(channel, current);
    if (lifecycle_state() == STATE_RUNNING && current >= channel->deadline)
        on_deadline(channel);
    if (channel->stalled_since > 0)
        return next;
    return MIN(next, channel->deadline);
}

usec_t channels_settle(usec_t current) {
    usec_t next = FOREVER;

    if (save_is_in_progress())
        return FOREVER;
    CHANNEL_EACH (channel) {
        usec_t deadline = settle_channel(channel, current);
        next = MIN(next, deadline);
    }
    return lifecycle_state() == STATE_RUNNING ? next : FOREVER;
}

void channels_done(void) {
    assert(LIST_EMPTY(&table.channels));
    table = (ChannelTable){0};
}

/* Saving and restoring */

json_t *channel_save(const Channel *channel, usec_t frozen_at) {
    const Execution *execution = channel->execution;

    /* clang-format off */
    json_t *saved = json_pack("{s:I,s:I,s:b,s:b,s:b,s:b,s:I,s:I,s:I,s:O*,s:b,s:b,s:I,s:b}",
        "channel", (json_int_t)channel->id,
        "execution", (json_int_t)(execution ? execution_id(execution) : 0),
        "terminal", channel->terminal,
        "eval", channel->kind == CHANNEL_EVAL,
        "exited", channel->exited,
        "timeout_asked", channel->outlasts_default_ttl,
        "timeout_usec", (json_int_t)channel->timeout,
        "left_usec", (json_int_t)time_until(channel->deadline, frozen_at),
        "elapsed_usec", (json_int_t)(frozen_at - channel->started),
        "record", execution ? execution_record(execution) : NULL,
        "lacks_code", lacked_code_at(channel, frozen_at),
        "takes_input", channel->streams.takes_input,
        "input_size", (json_int_t)channel->streams.input_size,
        "lossless", channel->streams.lossless && !channel->streams.paced);
    /* clang-format on */
    if (execution && execution_details(execution))
        json_object_set(saved, "details", execution_details(execution));
    if (channel->streams.tied_to)
        json_object_set_new(saved, "tied", json_true());
    return channel_outcome_to_json(channel, saved);
}

/* A restored copy is killed at once, so its direction is not saved. */
static ChannelKind saved_kind(const json_t *saved, uint32_t execution) {
    if (execution == 0)
        return CHANNEL_COPY_OUT;
    return json_get_flag(saved, "eval") ? CHANNEL_EVAL : CHANNEL_COMMAND;
}

/* The saved state may be a user's own bytes, so the host's ceiling applies to each time in it. */
static usec_t saved_timeout(const json_t *saved, const char *member) {
    usec_t time = json_get_limit(saved, member, 0), ceiling = setting_number(KEY_MAX_TIMEOUT);

    return MIN(time, ceiling);
}

int channel_restore(const json_t *saved) {
    uint32_t execution = (uint32_t)json_get_number(saved, "execution", 0);
    uint64_t guest_errno = json_get_number(saved, "errno", 0);
    usec_t started = lifecycle_milestones()->started;
    ChannelOptions options = {
        .kind = saved_kind(saved, execution),
        .timeout = saved_timeout(saved, "timeout_usec"),
        .terminal = json_get_flag(saved, "terminal"),
        .outlasts_default_ttl = json_get_flag(saved, "timeout_asked"),
    };

    Channel *channel = add_channel((uint32_t)json_get_number(saved, "channel", 0), &options);
    if (!channel)
        return -EBADMSG;
    channel->exited = json_get_flag(saved, "exited");
    channel->outcome = outcome_from_json(saved);
    if (channel->outcome.status == STATUS_FAILED && guest_errno <= LINK_ERRNO_MAX)
        channel->guest_errno = (int)guest_errno;
    /* No client outlives a save, so channels_take_over() must end an execution that was tied to one. */
    if (json_get_flag(saved, "tied") && !has_outcome(channel))
        channel->outcome = outcome_aborted();
    /* Both times count from the supervisor's start, and are postponed when the workload is thawed. */
    channel->deadline = usec_add(started, saved_timeout(saved, "left_usec"));
    channel->started = started - json_get_number(saved, "elapsed_usec", 0);
    streams_restore(channel, saved);

    if (execution == 0)
        return 0;
    channel->execution = execution_restore(execution, json_object_get(saved, "record"));
    if (!channel->execution) {
        remove_channel(channel);
        return -ENOMEM;
    }
    execution_restore_details(channel->execution, json_object_get(saved, "details"));
    return 0;
}
