/* The data of a channel, on its way between the guest and the channel's clients. */
#pragma once

#include "control-server.h"

/* Part of a Channel. Other files read it, and change it through the functions below. */
typedef struct Streams {
    Client *foreground;   /* It gets every byte of output. */
    Client *input_client; /* Its frames are the input. */
    uint32_t in_flight[STREAM_COUNT];
    bool has_wide_window; /* For STREAM_OUT. */
    uint32_t held_credit; /* What the foreground client has returned of that window, and the guest not got. */
    uint64_t bytes_after_exit;
    /* FOREVER until the input has ended. What is sent after a save has begun is not part of that save. */
    usec_t input_ended_at;

    /* The rest is for a detached execution. */
    bool takes_input; /* From `input` requests. A terminal always does. */
    uint64_t input_size;
    const Client *tied_to; /* The execution is cancelled when this client goes away. It may be NULL. */
    bool lossless;         /* The command waits for a reader, where its rings would otherwise overflow. */
    bool paced;            /* It is lossless only for as long as a client that paces it is attached. */
    uint64_t passed_on[STREAM_COUNT]; /* How much output a reader has said that it has passed on. */
} Streams;

typedef struct DetachOptions {
    bool takes_input, lossless, paced;
    const Client *tied_to;
} DetachOptions;

/* Call one of these two when a channel has started. */
void streams_run_in_foreground(Channel *channel, Client *client);
void streams_run_detached(Channel *channel, DetachOptions options);
/* Whether a copy that starts now may ask for a wide window. If its START did, call streams_widen(). */
bool streams_may_widen(void);
void streams_widen(Channel *channel);
/* How much output the guest may have in flight on that stream. */
uint32_t streams_window(const Channel *channel, Stream stream);
void streams_restore(Channel *channel, const json_t *saved);

/* Whether the channel has a terminal whose input a client could take over. */
bool streams_terminal_is_free(const Channel *channel);
void streams_attach(Channel *channel, Client *client, bool gets_input);
/* Takes the client off its channel, if it has one. A copy is killed, and an execution goes on. */
void streams_detach(const Client *client);
/* For a client that has gone. It is detached, and the executions that were tied to it are cancelled. */
void streams_forget_client(const Client *client);

int streams_on_guest_data(Channel *channel, const Frame *frame);
int streams_on_guest_credit(Channel *channel, const Frame *frame);
int streams_on_client_frame(Client *client, const Frame *frame);

/* Input for a detached execution. It is open while a client or a request may still write to it. */
bool streams_input_is_open(const Channel *channel);
/* Whether the window has room for LINK_CHUNK bytes and the end of the input. */
bool streams_input_has_room(const Channel *channel);
void streams_send_input(Channel *channel, const void *data, size_t size);
void streams_end_input(Channel *channel);
/* Sends EOF, unless the input is open. */
void streams_end_unused_input(Channel *channel);

/* Whether the guest cannot send its last output because a reader is slow. */
bool streams_wait_for_reader(const Channel *channel);
/* Makes the execution lossless from its next byte on, for a client that has attached to pace it. */
void streams_start_pacing(Channel *channel);
/* Whether the execution is paced, and no client is there to do that. */
bool streams_lack_pacer(const Channel *channel);
/* Turns `lossless` off. */
void streams_stop_waiting_for_reader(Channel *channel);
