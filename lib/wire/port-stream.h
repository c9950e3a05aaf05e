/* One end of a TCP connection that the host has opened to a port of the guest. The agent and the supervisor
 * each have one, between a socket and the link.
 *
 * The host sends OPEN, and the guest answers with OPEN once it has connected. EOF ends one direction. Each
 * side sends exactly one CLOSE, as its last frame, and a CLOSE with no EOF before it is a reset. The channel
 * is free again when both have been sent, so no frame can arrive for a connection that is gone. */
#pragma once

#include "tunnel.h"

#define PORT_CONNECTIONS_MAX 256
/* A port's channel is TUNNEL_BIT and its place in the table. Its frames differ from a tunnel's by this. */
#define PORT_STREAM STREAM_OUT

typedef struct PortStream {
    uint32_t channel; /* 0 marks an unused PortStream. */
    uint32_t window;
    int fd;
    Buffer pending;          /* Bytes from the link that `fd` has not taken yet. */
    uint32_t sent, received; /* Bytes in each direction that have not been credited yet. */

    bool read_ended, write_ended; /* Of `fd`. */
    bool broken;                  /* `fd` was reset, so the end of its bytes must not be passed on as EOF. */
    bool closed;                  /* CLOSE has been sent. */
    bool peer_ended, peer_closed; /* EOF and CLOSE have arrived. */
} PortStream;

static inline bool frame_is_for_port(const Frame *frame) {
    return (frame->channel & TUNNEL_BIT) && frame->stream == PORT_STREAM;
}

/* Takes DATA, CREDIT, EOF or CLOSE, and sends nothing. Returns -EPROTO for a frame that the peer must not
 * send. */
int port_stream_on_frame(PortStream *stream, const Frame *frame);

/* Ports are not read while the link has a backlog, so that a command's frames never wait behind much data. */
bool port_link_has_room(const Link *link);
/* The events to poll `fd` for, or -1 if it must not be polled. With 0, only a hang-up is of interest. */
int port_stream_events(const PortStream *stream, const Link *link);

/* Reads once, if there is room, and sends the bytes. Returns whether there were any. Once `read_ended` is
 * set, the caller must call port_stream_pass_end_on(). */
bool port_stream_read(PortStream *stream, Link *link);
/* Sends EOF, or CLOSE if the stream is `broken`. */
void port_stream_pass_end_on(PortStream *stream, Link *link);

/* Writes pending bytes to `fd`, and returns credit for them. */
void port_stream_write(PortStream *stream, Link *link);
/* Whether everything up to the peer's EOF has been written, and port_stream_end_writing() is due. */
bool port_stream_is_drained(const PortStream *stream);
void port_stream_end_writing(PortStream *stream);

/* Whether nothing more can move, so that port_stream_close() is due. `hung_up` is what poll said of `fd`. */
bool port_stream_is_over(const PortStream *stream, bool hung_up);
/* Closes `fd`. That is a reset, unless its writing has ended. */
void port_stream_close_socket(PortStream *stream);
/* The same, and sends CLOSE unless that has been sent. `fields` may be NULL. */
void port_stream_close(PortStream *stream, Link *link, const Fields *fields);
