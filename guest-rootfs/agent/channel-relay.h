/* Relays the streams of one channel between the link and a process's pipes or terminal. */
#pragma once

#include <poll.h>

#include "link.h"
#include "pipe-ring.h"

typedef enum RelayKind {
    RELAY_PIPES,
    RELAY_LARGE_PIPES,       /* For a copy, whose throughput counts. */
    RELAY_PIPES_WITH_REPORT, /* For a call to the interpreter, which also has STREAM_REPORT. */
    RELAY_TERMINAL,
} RelayKind;

/* Only channel-relay.c uses the members. */
typedef struct Relay {
    uint32_t channel;
    RelayKind kind;
    int fds[STREAM_COUNT]; /* The agent's ends. Each becomes -1 when its stream has ended. */
    uint32_t in_flight[STREAM_COUNT];
    bool has_wide_window; /* For STREAM_OUT. */

    Buffer input;            /* What the process has not taken yet. */
    PipeRing bulk_input;     /* It takes the place of `input` for RELAY_LARGE_PIPES. */
    size_t uncredited_input; /* How much of that came from an earlier supervisor, and so earns no credit. */
    bool input_ended;

    bool process_exited;
    size_t unsent[STREAM_COUNT]; /* After the exit, at most this much more output is sent. */
} Relay;

void relay_init(Relay *relay, uint32_t channel, RelayKind kind);
/* Opens the streams, and puts the process's ends in `theirs`. The caller closes those, even after a failure.
 */
int relay_open(Relay *relay, const Frame *start, int theirs[static STREAM_COUNT]);
void relay_done(Relay *relay);

/* Handles DATA, EOF, CREDIT and RESIZE. Returns -EPROTO for any other frame. */
int relay_handle_frame(Relay *relay, Link *link, const Frame *frame);
/* For a new supervisor, which has nothing in flight. */
void relay_reset_windows(Relay *relay);
/* Ends the input, and limits the output to what has been written by this time. */
void relay_on_exit(Relay *relay);

/* Fills one entry for each stream. */
void relay_prepare_poll(const Relay *relay, struct pollfd fds[static STREAM_COUNT]);
void relay_dispatch_input(Relay *relay, Link *link, const struct pollfd fds[static STREAM_COUNT]);
void relay_dispatch_output(Relay *relay, Link *link, const struct pollfd fds[static STREAM_COUNT]);

/* Whether an output stream is open and has room in its window. */
bool relay_can_send(const Relay *relay);
bool relay_output_ended(const Relay *relay);
