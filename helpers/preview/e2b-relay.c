#include "e2b-relay.h"

#include <poll.h>
#include <sys/socket.h>

#include "e2b-names.h"
#include "paths.h"
#include "refusal.h"
#include "text.h"
#include "unix-socket.h"

#define BLOCK_SIZE (64 * KIB)
/* sbx-e2b has shorter limits of its own for a request that has shown no token. */
#define SILENCE_MAX HOUR

bool e2b_relay_is_wanted(const PreviewBase *base, const VisitorRequest *request) {
    PreviewName name;

    if (!preview_name_parse(base, request->sent.host, &name))
        return false;
    return e2b_serves_port(name.port) && text_after(name.label, E2B_ID_PREFIX);
}

int e2b_relay_connect(Error *error) {
    int fd = socket_connect(SBX_E2B_RELAY_SOCKET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return refuse(error, fd == -EAGAIN ? "busy" : "port_closed", "cannot reach sbx-e2b.socket: %s",
                      strerror(-fd));
    return fd;
}

/* The body follows as it came, because sbx-e2b reads it with the same parser. It serves nothing after it. */
static int write_head(const VisitorRequest *request, Buffer *out) {
    const RequestHead *sent = &request->sent;
    HeadWriter writer = {.out = out};

    head_write(&writer, "%s %s HTTP/1.%d" CRLF, sent->method, sent->target, sent->is_http_1_0 ? 0 : 1);
    HEADER_EACH (header, &sent->head)
        if (!header_is(header, "Connection"))
            head_write(&writer, "%s: %s" CRLF, header->name, header->value);
    head_write(&writer, "Connection: close" CRLF CRLF);
    return writer.result;
}

/* Returns 1 if it has moved any byte. Once sbx-e2b has stopped reading, the rest of the body is dropped. */
static int pass_request(int front, PeerStream *visitor, Buffer *to_front) {
    if (buffer_size(to_front) == 0) {
        if (buffer_size(&visitor->in) == 0) {
            ssize_t n = stream_read(visitor);
            if (n <= 0)
                return (int)n;
        }
        int r = buffer_append(to_front, buffer_data(&visitor->in), buffer_size(&visitor->in));
        if (r < 0)
            return r;
        buffer_consume(&visitor->in, buffer_size(&visitor->in));
    }

    ssize_t written = buffer_write(to_front, front);
    if (written < 0)
        buffer_consume(to_front, buffer_size(to_front));
    return written != 0;
}

/* Returns 1 if it has moved any byte, and -EPIPE once the whole reply has gone out. */
static int pass_reply(int front, PeerStream *visitor) {
    if (buffer_size(&visitor->out) == 0) {
        int r = buffer_reserve(&visitor->out, BLOCK_SIZE);
        if (r < 0)
            return r;
        ssize_t n = read(front, visitor->out.memory + visitor->out.end, BLOCK_SIZE);
        if (n < 0 && errno == EAGAIN)
            return 0;
        if (n <= 0)
            return -EPIPE;
        visitor->out.end += (size_t)n;
    }

    ssize_t written = stream_write(visitor);
    return written < 0 ? (int)written : written > 0;
}

static int await_room_or_bytes(int front, const PeerStream *visitor, const Buffer *to_front) {
    bool has_request = buffer_size(to_front) > 0, has_reply = buffer_size(&visitor->out) > 0;
    short of_visitor = (has_request ? 0 : POLLIN) | (has_reply ? POLLOUT : 0);
    short of_front = (has_request ? POLLOUT : 0) | (has_reply ? 0 : POLLIN);

    /* A hangup is reported even if no event is asked for, and would end every wait at once. */
    struct pollfd ends[] = {
        {.fd = of_visitor ? visitor->socket : -1, .events = of_visitor},
        {.fd = of_front ? front : -1, .events = of_front},
    };
    int ready = poll(ends, COUNT_OF(ends), SILENCE_MAX / MSEC);
    if (ready < 0 && errno != EINTR)
        return -errno;
    return ready == 0 ? -ETIMEDOUT : 0;
}

int e2b_relay_run(int front, const VisitorRequest *request, PeerStream *visitor) {
    ON_EXIT(buffer_done) Buffer to_front = {0};

    int r = write_head(request, &to_front);
    while (r >= 0) {
        int has_sent = pass_request(front, visitor, &to_front);
        if (has_sent < 0)
            return has_sent;
        r = pass_reply(front, visitor);
        if (r == 0 && !has_sent)
            r = await_room_or_bytes(front, visitor, &to_front);
    }
    return r == -EPIPE ? 0 : r;
}
