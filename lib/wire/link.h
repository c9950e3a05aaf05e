/* A link carries frames over one byte stream: between a supervisor and its agent, and between a client and a
 * supervisor.
 *
 * A frame belongs to a channel, and a channel has four streams. A sender may have LINK_WINDOW bytes of DATA
 * in flight on each stream. The receiver gives that room back with CREDIT as it passes the bytes on. So a
 * stalled reader holds up one stream and never the whole link, and neither side buffers without a limit.
 *
 * A Link has no event loop of its own, and sending only queues a frame. Its owner polls `fd`, calls
 * link_fill() and link_flush(), and must ignore SIGPIPE. The protocol tables in docs/ list each frame's
 * payload. */
#pragma once

#include "buffer.h"
#include "fields.h"

#define LINK_VERSION 1
#define LINK_WINDOW ((uint32_t)(256 * KIB))
/* The window of the output of a copy, if START asks for it. It keeps the guest sending while the credit makes
 * its way through the VMM, the supervisor and the client. */
#define LINK_WIDE_WINDOW ((uint32_t)MIB)
/* The largest payload that a guest may send. */
#define LINK_CHUNK ((uint32_t)(64 * KIB))
/* The largest payload that anyone else may send. It has to hold a command line and an environment. */
#define LINK_PAYLOAD_MAX ((uint32_t)(2 * MIB))

/* Agents in saved guests rely on these numbers, so they never change. An agent exits on a type that it does
 * not know: send a new type only to an agent that has announced a feature for it (link-features.h). */
typedef enum FrameType {
    FRAME_DATA = 1,      /* Bytes of a stream. */
    FRAME_CREDIT = 2,    /* The receiver has room for more DATA. */
    FRAME_EOF = 3,       /* The sender has no more DATA. */
    FRAME_QUIESCE = 4,   /* The sender's last frame before a snapshot. */
    FRAME_MESSAGE = 5,   /* JSON between a client and a supervisor (message.h). */
    FRAME_RESIZE = 6,    /* A terminal has a new size. */
    FRAME_HELLO = 7,     /* The guest has booted. */
    FRAME_CLAIM = 8,     /* Open the workspace for the sandbox's user. */
    FRAME_DONE = 9,      /* The agent's answer to IDENTIFY, CLAIM, WARM or FREEZE. */
    FRAME_PING = 10,     /* To an agent: answer with PONG. To a client: a sign of life, or of new output. */
    FRAME_PONG = 11,     /* From an agent: the answer to PING. From a client: how much output it has read. */
    FRAME_START = 12,    /* Open a channel for a command, a call to the interpreter or a copy. */
    FRAME_KILL = 13,     /* End or signal a channel's process, or close a kept shell. */
    FRAME_EXIT = 14,     /* A channel's process has ended. Its output may still follow. */
    FRAME_CLOSE = 15,    /* A channel's last frame. */
    FRAME_IDENTIFY = 16, /* Give the guest a new identity. */
    FRAME_WARM = 17,     /* Load what a template should already have in memory. */
    FRAME_FREEZE = 18,   /* Stop the workload for a snapshot. */
    FRAME_THAW = 19,     /* Let the workload run. */
    FRAME_OPEN = 20,     /* Begins a tunnel (tunnel.h) or a connection to a port (port-stream.h). */
    FRAME_STARTED = 21,  /* A channel's process has this pid. Sent only if START asks for it. */
    FRAME_TRIM = 22,     /* Asks for, or lists, the free blocks of a disk (free-blocks.h). */
    FRAME_TYPE_END,      /* The first number that is not in use. */
} FrameType;

/* These numbers are on the wire too. The first three equal the descriptors that they stand for. */
typedef enum Stream {
    STREAM_IN = 0,
    STREAM_OUT = 1,
    STREAM_ERR = 2,
    STREAM_REPORT = 3, /* The interpreter's report on a call. It is stored only for a detached call. */
    STREAM_COUNT,
} Stream;

/* Standard input, output and error. */
#define STDIO_COUNT 3

typedef struct Frame {
    FrameType type;
    Stream stream;
    uint32_t channel;
    uint32_t size;
    const uint8_t *payload; /* It is valid until the next link_fill(). */
} Frame;

typedef struct Link {
    int fd;
    uint32_t payload_max; /* The limit for frames that arrive. */
    Buffer in, out;

    /* A snapshot breaks the transport. So each side first sends QUIESCE, and queues later frames in `held`
     * until link_resume(). */
    Buffer held;
    bool quiescing, peer_quiesced;

    bool overflowed; /* A frame could not be queued, so every flush fails. */
} Link;

/* Takes ownership of the descriptor, which must be non-blocking. */
void link_init(Link *link, int fd, uint32_t payload_max);
void link_done(Link *link);

void link_send(Link *link, FrameType type, uint32_t channel, Stream stream, const void *payload, size_t size);
/* Sends nothing for 0 bytes. */
void link_send_credit(Link *link, uint32_t channel, Stream stream, uint32_t bytes);
/* Sends the fields as the frame's payload, and frees them. */
void link_send_fields(Link *link, FrameType type, uint32_t channel, Fields *fields);
/* Reads up to `size` bytes from `fd` straight into a DATA frame. Returns and sets errno as read() does. */
ssize_t link_send_from(Link *link, uint32_t channel, Stream stream, int fd, size_t size);
/* Writes as much as the descriptor takes at once. Returns -ENOBUFS if a frame could not be queued. */
int link_flush(Link *link);

/* Whether link_flush() has anything to write or to report. */
static inline bool link_pending(const Link *link) {
    return buffer_size(&link->out) > 0 || link->overflowed;
}

/* Reads once. Returns the count of bytes, 0 if there were none, and -ECONNRESET at the end of the stream. */
int link_fill(Link *link);
/* The same for a descriptor that gives at most a page for each buffer, as a virtio serial port does. It takes
 * up to a window with one system call. */
int link_fill_by_pages(Link *link);
/* Returns 1 with a frame, 0 if no complete frame has arrived, and -EPROTO for a malformed header. */
int link_next(Link *link, Frame *ret);

/* Once link_quiet() is true on both sides, no byte is in the transport, and link_resume() may replace it. */
void link_quiesce(Link *link);
bool link_quiet(const Link *link);
void link_resume(Link *link, int fd);

/* These update a stream's count of bytes in flight for a frame that has arrived. They return -EPROTO if the
 * peer has overrun its window, or has credited more than it was sent. window_credit() returns the amount. */
int window_data(uint32_t *in_flight, const Frame *frame);
int window_data_within(uint32_t window, uint32_t *in_flight, const Frame *frame);
int window_credit(uint32_t *in_flight, const Frame *frame);

/* The payload of every frame but DATA, CREDIT and MESSAGE is a list of fields (fields.h). A reader ignores
 * keys that it does not know, so a field can be added without a new feature.
 *
 * frame_field() returns the first value of `key`, or the next one after `previous`, or NULL. */
const char *frame_field(const Frame *frame, const char *key, const char *previous);
uint64_t frame_number(const Frame *frame, const char *key, uint64_t fallback);

/* Lets frame_field() read fields that were built in this process. */
static inline Frame fields_as_frame(const Fields *fields) {
    return (Frame){.size = (uint32_t)buffer_size(&fields->buffer), .payload = buffer_data(&fields->buffer)};
}
