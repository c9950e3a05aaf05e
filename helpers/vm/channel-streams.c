/* Relays a channel's streams, and decides when the guest gets its credit back.
 *
 * With a foreground client, the guest gets credit only as that client returns it. This back-pressure bounds
 * what waits here to one window for each stream. Without one, output goes to the rings and is credited at
 * once. For a lossless execution, it is credited as attached clients say that they have passed it on. */
#include "channel-streams.h"

#include "agent-features.h"
#include "agent-link.h"
#include "channel-table.h"
#include "execution-record.h"
#include "sandbox-spec.h"

/* Without a foreground client, credit is returned in pieces of at least this size. */
#define CREDIT_BATCH (LINK_WINDOW / 4)
/* Each credit costs the guest an interrupt, so that of a wide window is returned in pieces of this size. */
#define WIDE_CREDIT_BATCH (LINK_WIDE_WINDOW / 4)
/* Further copies get the usual window, which bounds what stalled readers can make this process hold. */
#define WIDE_WINDOWS_MAX 4
/* This is well above what a command can have left in its pipes. An agent that sends more is stalling. */
#define BYTES_AFTER_EXIT_MAX (8 * MIB)
/* EOF and RESIZE frames have no window, so their size and what a save may hold back of them are limited. */
#define UNWINDOWED_FRAME_MAX 64
#define HELD_BYTES_MAX (CHANNELS_MAX * (size_t)LINK_WINDOW)
#define END_OF_FILE_CHARACTER "\004"

void streams_run_in_foreground(Channel *channel, Client *client) {
    channel->streams.foreground = client;
    channel->streams.input_client = client;
    control_set_task(client, CLIENT_FOREGROUND, channel);
}

void streams_run_detached(Channel *channel, DetachOptions options) {
    channel->streams.takes_input = options.takes_input;
    channel->streams.lossless = options.lossless || options.paced;
    channel->streams.paced = options.paced && !options.lossless;
    channel->streams.tied_to = options.tied_to;
    streams_end_unused_input(channel);
}

void streams_restore(Channel *channel, const json_t *saved) {
    channel->streams.input_size = json_get_number(saved, "input_size", 0);
    if (json_get_flag(saved, "lacks_code"))
        return;
    channel->streams.input_ended_at = 0;
    /* A clone must not wait for a writer or a reader, because those belong to the original. */
    if (sandbox_spec()->start_kind != START_PAUSED)
        return;
    channel->streams.takes_input = json_get_flag(saved, "takes_input");
    channel->streams.lossless = json_get_flag(saved, "lossless");
}

/* Output */

bool streams_may_widen(void) {
    unsigned count = 0;

    CHANNEL_EACH (channel)
        count += channel->streams.has_wide_window;
    return count < WIDE_WINDOWS_MAX && agent_has_feature(LINK_FEATURE_WIDE_WINDOW);
}

void streams_widen(Channel *channel) {
    channel->streams.has_wide_window = true;
}

uint32_t streams_window(const Channel *channel, Stream stream) {
    return channel->streams.has_wide_window && stream == STREAM_OUT ? LINK_WIDE_WINDOW : LINK_WINDOW;
}

static void return_credit(Channel *channel, Stream stream, uint32_t bytes) {
    channel->streams.in_flight[stream] -= bytes;
    agent_send_credit(channel->id, stream, bytes);
}

static void return_all_credit(Channel *channel, Stream stream) {
    return_credit(channel, stream, channel->streams.in_flight[stream]);
}

/* A lossless execution may get at most two windows ahead of its reader. That leaves half of a ring for output
 * that the reader has passed on, and may be asked for again because a connection lost it. */
static uint64_t credit_allowed_by_reader(const Channel *channel, Stream stream) {
    const Streams *streams = &channel->streams;

    if (!streams->lossless || !channel->execution || stream == STREAM_REPORT)
        return UINT64_MAX;
    const Ring *ring = execution_ring(channel->execution, stream);
    /* On a full disk the ring stores nothing, so there is nothing to wait for. */
    if (ring->start >= ring->end)
        return UINT64_MAX;

    uint64_t credited = ring->end - streams->in_flight[stream];
    uint64_t limit = streams->passed_on[stream] + LINK_WINDOW;
    return limit > credited ? limit - credited : 0;
}

/* Returns credit for output that no foreground client gets. */
static void credit_stored_output(Channel *channel, Stream stream) {
    uint64_t allowed = credit_allowed_by_reader(channel, stream);
    uint64_t bytes = MIN(channel->streams.in_flight[stream], allowed);

    if (bytes >= CREDIT_BATCH)
        return_credit(channel, stream, (uint32_t)bytes);
}

void streams_start_pacing(Channel *channel) {
    Streams *streams = &channel->streams;

    if (streams->lossless || channel->outcome.status != STATUS_RUNNING)
        return;
    streams->lossless = true;
    streams->paced = true;
    streams->passed_on[STREAM_OUT] = execution_ring(channel->execution, STREAM_OUT)->end;
    streams->passed_on[STREAM_ERR] = execution_ring(channel->execution, STREAM_ERR)->end;
}

/* `leaving` is a client that does not count, or NULL. */
static bool lacks_pacer(const Channel *channel, const Client *leaving) {
    if (!channel->streams.paced)
        return false;
    CLIENT_EACH (client)
        if (client != leaving && client->channel == channel && client->task == CLIENT_ATTACHED &&
            client->paces)
            return false;
    return true;
}

bool streams_lack_pacer(const Channel *channel) {
    return lacks_pacer(channel, NULL);
}

void streams_stop_waiting_for_reader(Channel *channel) {
    if (!channel->streams.lossless)
        return;
    channel->streams.lossless = false;
    channel->streams.paced = false;
    credit_stored_output(channel, STREAM_OUT);
    credit_stored_output(channel, STREAM_ERR);
}

bool streams_wait_for_reader(const Channel *channel) {
    const Streams *streams = &channel->streams;

    if (!streams->foreground && !streams->lossless)
        return false;
    if (streams->bytes_after_exit >= BYTES_AFTER_EXIT_MAX)
        return false;
    for (Stream stream = STREAM_OUT; stream < STREAM_COUNT; stream++)
        if (streams->in_flight[stream] == streams_window(channel, stream))
            return true;
    return false;
}

/* A client is sent only the streams that its request has. It would hoard any other or never credit it, and a
 * full window stops the channel's clock. */
static bool has_output_stream(ChannelKind kind, Stream stream) {
    switch (kind) {
    case CHANNEL_COMMAND:
        return stream == STREAM_OUT || stream == STREAM_ERR;
    case CHANNEL_EVAL:
        return stream == STREAM_OUT || stream == STREAM_ERR || stream == STREAM_REPORT;
    case CHANNEL_COPY_OUT:
    case CHANNEL_QUERY:
    case CHANNEL_OBSERVATION:
        return stream == STREAM_OUT;
    case CHANNEL_COPY_IN:
        return false;
    }
    return false;
}

static void deliver_output(Channel *channel, const Frame *frame) {
    Client *reader = channel->streams.foreground;

    if (reader)
        control_send_output(reader, frame->stream, frame->payload, frame->size);
    if (!channel->execution)
        return;
    if (frame->stream != STREAM_REPORT)
        execution_store_output(channel->execution, frame);
    else if (!reader)
        execution_store_report(channel->execution, frame);
}

int streams_on_guest_data(Channel *channel, const Frame *frame) {
    Streams *streams = &channel->streams;

    if (frame->stream == STREAM_IN)
        return -EPROTO;
    int r =
        window_data_within(streams_window(channel, frame->stream), &streams->in_flight[frame->stream], frame);
    if (r < 0)
        return r;
    if (channel->exited)
        streams->bytes_after_exit += frame->size;

    bool is_expected = has_output_stream(channel->kind, frame->stream);
    if (is_expected)
        deliver_output(channel, frame);
    if (!is_expected || !streams->foreground)
        credit_stored_output(channel, frame->stream);

    CLIENT_EACH (client)
        if (client->channel == channel && client->task == CLIENT_ATTACHED)
            control_ping(client);
    return 0;
}

static void on_passed_on(Channel *channel, Stream stream, uint64_t offset) {
    uint64_t *passed_on = &channel->streams.passed_on[stream];

    if (!channel->streams.lossless)
        return;
    const Ring *ring = execution_ring(channel->execution, stream);
    offset = MIN(offset, ring->end);
    *passed_on = MAX(*passed_on, offset);
    credit_stored_output(channel, stream);
}

/* Input */

bool streams_input_is_open(const Channel *channel) {
    return channel->terminal || channel->streams.takes_input;
}

bool streams_input_has_room(const Channel *channel) {
    return channel->streams.in_flight[STREAM_IN] < LINK_WINDOW - LINK_CHUNK;
}

static void send_data(Channel *channel, const void *data, size_t size) {
    channel->streams.in_flight[STREAM_IN] += (uint32_t)size;
    agent_send(FRAME_DATA, channel->id, STREAM_IN, data, size);
}

static void note_end_of_input(Channel *channel) {
    usec_t current = now(CLOCK_MONOTONIC);

    channel->streams.input_ended_at = MIN(channel->streams.input_ended_at, current);
}

static void send_eof(Channel *channel) {
    note_end_of_input(channel);
    agent_send(FRAME_EOF, channel->id, STREAM_IN, NULL, 0);
}

void streams_send_input(Channel *channel, const void *data, size_t size) {
    if (size == 0)
        return;
    send_data(channel, data, size);
    channel->streams.input_size += size;
}

void streams_end_input(Channel *channel) {
    /* Only its end-of-file character ends a terminal's input. */
    if (channel->terminal)
        send_data(channel, END_OF_FILE_CHARACTER, 1);
    else
        send_eof(channel);
    channel->streams.takes_input = false;
}

void streams_end_unused_input(Channel *channel) {
    if (!streams_input_is_open(channel))
        send_eof(channel);
}

int streams_on_guest_credit(Channel *channel, const Frame *frame) {
    if (frame->stream != STREAM_IN)
        return -EPROTO;
    int bytes = window_credit(&channel->streams.in_flight[STREAM_IN], frame);
    if (bytes < 0)
        return bytes;
    if (channel->streams.input_client)
        control_credit_input(channel->streams.input_client, (uint32_t)bytes);
    return 0;
}

static int relay_input_frame(Channel *channel, Client *client, const Frame *frame) {
    if (frame->type == FRAME_DATA) {
        int r = control_accept_input(client, frame);
        if (r < 0)
            return r;
        send_data(channel, frame->payload, frame->size);
        return 0;
    }

    if (frame->type != FRAME_EOF && frame->type != FRAME_RESIZE)
        return -EPROTO;
    if (frame->size > UNWINDOWED_FRAME_MAX || agent_link_held_bytes() > HELD_BYTES_MAX)
        return -EPROTO;
    if (frame->type == FRAME_EOF)
        note_end_of_input(channel);
    agent_send(frame->type, channel->id, STREAM_IN, frame->payload, frame->size);
    return 0;
}

/* Clients */

bool streams_terminal_is_free(const Channel *channel) {
    /* A new client starts with an empty window, so the guest's must be empty too. */
    return channel->terminal && !channel->streams.input_client && channel->streams.in_flight[STREAM_IN] == 0;
}

void streams_attach(Channel *channel, Client *client, bool gets_input) {
    control_set_task(client, CLIENT_ATTACHED, channel);
    if (gets_input)
        channel->streams.input_client = client;
}

void streams_detach(const Client *client) {
    Channel *channel = client->channel;

    if (!channel)
        return;
    if (client->paces && lacks_pacer(channel, client))
        streams_stop_waiting_for_reader(channel);
    if (channel->streams.input_client == client) {
        channel->streams.input_client = NULL;
        /* A terminal stays open for whoever attaches next. */
        if (!channel->terminal)
            send_eof(channel);
    }
    if (channel->streams.foreground == client) {
        channel->streams.foreground = NULL;
        return_all_credit(channel, STREAM_OUT);
        return_all_credit(channel, STREAM_ERR);
        return_all_credit(channel, STREAM_REPORT);
        if (!channel->execution)
            channel_kill(channel, outcome_aborted());
    }
}

void streams_forget_client(const Client *client) {
    streams_detach(client);
    CHANNEL_EACH (channel) {
        if (channel->streams.tied_to != client)
            continue;
        channel->streams.tied_to = NULL;
        channel_kill(channel, outcome_aborted());
    }
}

static int on_client_credit(Channel *channel, Client *client, const Frame *frame) {
    int bytes = control_accept_credit(client, frame);
    if (bytes < 0)
        return bytes;
    if (streams_window(channel, frame->stream) == LINK_WINDOW) {
        return_credit(channel, frame->stream, (uint32_t)bytes);
        return 0;
    }
    channel->streams.held_credit += (uint32_t)bytes;
    if (channel->streams.held_credit >= WIDE_CREDIT_BATCH) {
        return_credit(channel, frame->stream, channel->streams.held_credit);
        channel->streams.held_credit = 0;
    }
    return 0;
}

int streams_on_client_frame(Client *client, const Frame *frame) {
    Channel *channel = client->channel;

    /* The channel may have ended while the frame was on its way. */
    if (!channel)
        return 0;

    if (frame->type == FRAME_CREDIT && client->task == CLIENT_FOREGROUND)
        return on_client_credit(channel, client, frame);
    /* An attached client answers a PING with how much of the output it has passed on. */
    if (frame->type == FRAME_PONG && client->task == CLIENT_ATTACHED) {
        on_passed_on(channel, STREAM_OUT, frame_number(frame, "stdout", 0));
        on_passed_on(channel, STREAM_ERR, frame_number(frame, "stderr", 0));
        return 0;
    }
    /* The client ends a copy early. */
    if (frame->type == FRAME_KILL && !channel->execution) {
        streams_detach(client);
        control_reply(client, json_object());
        return 0;
    }
    if (channel->streams.input_client != client)
        return 0;
    return relay_input_frame(channel, client, frame);
}
