/* Moves the bytes of one connection to a port between a socket and the link. The peer may be hostile. */
#include "port-stream.h"

#include <poll.h>
#include <sys/socket.h>

#define LINK_BACKLOG_MAX (2 * (size_t)LINK_CHUNK)

static int on_data(PortStream *stream, const Frame *frame) {
    if (stream->peer_ended || frame->size > stream->window - stream->received)
        return -EPROTO;

    int r = window_data(&stream->received, frame);
    if (r < 0)
        return r;
    /* It has crossed this side's CLOSE. */
    if (stream->closed)
        return 0;
    return buffer_append(&stream->pending, frame->payload, frame->size);
}

int port_stream_on_frame(PortStream *stream, const Frame *frame) {
    if (stream->channel == 0 || stream->peer_closed)
        return -EPROTO;

    switch (frame->type) {
    case FRAME_DATA:
        return on_data(stream, frame);
    case FRAME_CREDIT:
        return window_credit(&stream->sent, frame) < 0 ? -EPROTO : 0;
    case FRAME_EOF:
        if (stream->peer_ended)
            return -EPROTO;
        stream->peer_ended = true;
        return 0;
    case FRAME_CLOSE:
        stream->peer_closed = true;
        return 0;
    default:
        return -EPROTO;
    }
}

bool port_link_has_room(const Link *link) {
    return buffer_size(&link->out) + buffer_size(&link->held) < LINK_BACKLOG_MAX;
}

static bool can_read(const PortStream *stream, const Link *link) {
    if (stream->closed || stream->read_ended || stream->peer_closed)
        return false;
    return stream->sent < stream->window && port_link_has_room(link);
}

int port_stream_events(const PortStream *stream, const Link *link) {
    int events = 0;

    if (stream->closed)
        return -1;
    if (can_read(stream, link))
        events |= POLLIN;
    if (buffer_size(&stream->pending) > 0)
        events |= POLLOUT;
    /* A hang-up is always reported. While bytes wait to be read, it would make the loop spin. */
    if (events == 0 && !stream->read_ended)
        return -1;
    return events;
}

bool port_stream_read(PortStream *stream, Link *link) {
    if (!can_read(stream, link))
        return false;

    size_t room = MIN(LINK_CHUNK, stream->window - stream->sent);
    ssize_t n = link_send_from(link, stream->channel, PORT_STREAM, stream->fd, room);
    if (n > 0) {
        stream->sent += (uint32_t)n;
        return true;
    }
    if (n < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    stream->read_ended = true;
    if (n < 0)
        stream->broken = true;
    return false;
}

void port_stream_pass_end_on(PortStream *stream, Link *link) {
    if (stream->broken)
        port_stream_close(stream, link, NULL);
    else
        link_send(link, FRAME_EOF, stream->channel, PORT_STREAM, NULL, 0);
}

void port_stream_write(PortStream *stream, Link *link) {
    if (stream->closed)
        return;

    /* A failed write ends nothing yet, because a server that refuses an upload has left its reply to read.
     * The kernel reports a reset only once, so the read will not see it again. */
    ssize_t n = buffer_write(&stream->pending, stream->fd);
    if (n == -ECONNRESET)
        stream->broken = true;
    if (n < 0)
        stream->write_ended = true;
    /* An idle connection keeps no memory. */
    if (n < 0 || buffer_size(&stream->pending) == 0)
        buffer_done(&stream->pending);

    /* Credit is returned in batches, so that a small request or reply costs no extra frame. */
    uint32_t passed_on = stream->received - (uint32_t)buffer_size(&stream->pending);
    if (passed_on < stream->window / 4)
        return;
    link_send_credit(link, stream->channel, PORT_STREAM, passed_on);
    stream->received -= passed_on;
}

bool port_stream_is_drained(const PortStream *stream) {
    if (stream->closed || stream->write_ended)
        return false;
    return stream->peer_ended && buffer_size(&stream->pending) == 0;
}

void port_stream_end_writing(PortStream *stream) {
    (void)shutdown(stream->fd, SHUT_WR);
    stream->write_ended = true;
}

bool port_stream_is_over(const PortStream *stream, bool hung_up) {
    if (stream->closed)
        return false;
    /* A reset does not wait for a slow reader. */
    if (stream->peer_closed && (!stream->peer_ended || stream->write_ended))
        return true;
    return stream->read_ended && (stream->write_ended || hung_up);
}

void port_stream_close_socket(PortStream *stream) {
    struct linger send_reset = {.l_onoff = 1, .l_linger = 0};

    if (stream->fd >= 0 && !stream->write_ended)
        (void)setsockopt(stream->fd, SOL_SOCKET, SO_LINGER, &send_reset, sizeof send_reset);
    fd_close(&stream->fd);
    buffer_done(&stream->pending);
}

void port_stream_close(PortStream *stream, Link *link, const Fields *fields) {
    Frame frame = fields ? fields_as_frame(fields) : (Frame){0};

    port_stream_close_socket(stream);
    if (!stream->closed)
        link_send(link, FRAME_CLOSE, stream->channel, PORT_STREAM, frame.payload, frame.size);
    stream->closed = true;
}
