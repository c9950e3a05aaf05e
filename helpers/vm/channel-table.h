/* The channels of the link. Each is one command, call to the interpreter, copy or query in the guest. */
#pragma once

#include "channel-streams.h"
#include "outcome.h"

#define CHANNELS_MAX 128

typedef struct Execution Execution;

typedef enum ChannelKind {
    CHANNEL_COMMAND,
    CHANNEL_EVAL, /* A call to the interpreter. */
    CHANNEL_COPY_IN,
    CHANNEL_COPY_OUT,
    CHANNEL_QUERY,       /* A question to the guest. */
    CHANNEL_OBSERVATION, /* A query that is not activity. */
} ChannelKind;

/* Other files read a Channel, and change it through the functions below. */
struct Channel {
    LIST_ENTRY(Channel) entry;
    uint32_t id;
    ChannelKind kind;
    bool terminal;
    bool outlasts_default_ttl;

    usec_t started, timeout;
    usec_t deadline;      /* For the timeout at first. After a kill or an exit, for the agent's next step. */
    usec_t stalled_since; /* Not 0 while only a slow reader keeps a channel that has exited from closing. */
    unsigned kills_sent;

    bool exited;
    /* A timeout or a cancel sets this before the agent is told, so that the agent cannot overrule it. */
    Outcome outcome;
    int guest_errno; /* Of a failure that the agent reported, or 0. */

    Streams streams;      /* channel-streams.c owns this. */
    Execution *execution; /* execution-record.c owns this. It is NULL for a copy. */
};

Channel *channel_first(void);
#define CHANNEL_EACH(channel)                                                                                \
    for (Channel * (channel) = channel_first(); (channel); (channel) = LIST_NEXT(channel, entry))
unsigned channel_count(void);
/* Whether there is a channel that counts as activity. */
bool channels_are_active(void);
/* Whether the table is full, but a place is likely to become free soon. */
bool channels_should_wait(void);

typedef struct ChannelOptions {
    ChannelKind kind;
    usec_t timeout;
    bool terminal;
    bool outlasts_default_ttl;
    Execution *execution; /* The channel takes it, on success alone. */
} ChannelOptions;

/* Sends START with the fields, which it empties on failure too. */
int channel_start(const ChannelOptions *options, Fields *start, Channel **ret, Error *error);
/* Has the agent end the channel. `outcome` stands, unless the channel has one already. */
void channel_kill(Channel *channel, Outcome outcome);
/* Adds the outcome and any errno to the object, which it takes and returns. */
json_t *channel_outcome_to_json(const Channel *channel, json_t *object);

/* Handles a frame from the agent. */
int channels_on_frame(const Frame *frame);
/* Moves every deadline on by a time in which the guest stood still. */
void channels_postpone(usec_t time);
/* Tells a restored guest that the clients of its channels are gone. */
void channels_take_over(void);
/* Ends every channel, because the VM is gone. */
void channels_finish_all(const Outcome *ending);
usec_t channels_settle(usec_t current);
void channels_done(void);

/* For the saved supervisor state. */
json_t *channel_save(const Channel *channel, usec_t frozen_at);
int channel_restore(const json_t *saved);
uint32_t channels_last_id(void);
void channels_restore_last_id(uint32_t id);
