/* The bytes of an accepted connection, with or without TLS. */
#include "peer-stream.h"

#include <poll.h>

#include "peer.h"

#define READ_SIZE (64 * KIB)

static gnutls_certificate_credentials_t credentials;
static gnutls_priority_t priorities;

int stream_load_tls(const char *prefix, const Tls *tls, Error *error) {
    gnutls_datum_t certificate = {(uint8_t *)tls->certificate, (unsigned)strlen(tls->certificate)};
    gnutls_datum_t key = {(uint8_t *)tls->key, (unsigned)strlen(tls->key)};

    if (gnutls_certificate_allocate_credentials(&credentials) < 0)
        return error_oom(error);
    if (gnutls_certificate_set_x509_key_mem(credentials, &certificate, &key, GNUTLS_X509_FMT_PEM) < 0)
        return tls_refuse_credentials(prefix, error);
    int r = gnutls_priority_init(&priorities, TLS_PRIORITIES, NULL);
    if (r < 0)
        return error_set(error, EINVAL, "cannot set up TLS: %s", gnutls_strerror(r));
    return 0;
}

static int await_socket(const PeerStream *stream, short events, usec_t deadline) {
    usec_t current = now(CLOCK_MONOTONIC);

    if (current >= deadline)
        return -ETIMEDOUT;
    int timeout_ms = (int)((deadline - current) / MSEC) + 1;
    if (poll(&(struct pollfd){.fd = stream->socket, .events = events}, 1, timeout_ms) < 0 && errno != EINTR)
        return -errno;
    return 0;
}

static bool must_wait(ssize_t tls_result) {
    return tls_result == GNUTLS_E_AGAIN || tls_result == GNUTLS_E_INTERRUPTED;
}

/* No protocol is offered by ALPN, so a browser keeps to HTTP/1.1 and never shares a connection among hosts.
 */
int stream_start_tls(PeerStream *stream, usec_t deadline) {
    if (gnutls_init(&stream->tls, GNUTLS_SERVER | GNUTLS_NONBLOCK) < 0)
        return -ENOMEM;
    if (gnutls_priority_set(stream->tls, priorities) < 0)
        return -EPROTO;
    if (gnutls_credentials_set(stream->tls, GNUTLS_CRD_CERTIFICATE, credentials) < 0)
        return -EPROTO;
    gnutls_transport_set_int(stream->tls, stream->socket);

    for (;;) {
        int r = gnutls_handshake(stream->tls);
        if (r >= 0)
            return 0;
        if (!must_wait(r)) {
            (void)gnutls_alert_send_appropriate(stream->tls, r);
            return -EPROTO;
        }
        r = await_socket(stream, gnutls_record_get_direction(stream->tls) ? POLLOUT : POLLIN, deadline);
        if (r < 0)
            return r;
    }
}

ssize_t stream_read(PeerStream *stream) {
    ssize_t n;
    bool is_pending;

    int r = buffer_reserve(&stream->in, READ_SIZE);
    if (r < 0)
        return r;
    uint8_t *room = stream->in.memory + stream->in.end;
    if (stream->tls) {
        n = gnutls_record_recv(stream->tls, room, READ_SIZE);
        is_pending = must_wait(n);
    } else {
        n = read(stream->socket, room, READ_SIZE);
        is_pending = n < 0 && (errno == EAGAIN || errno == EINTR);
    }

    if (is_pending)
        return 0;
    if (n <= 0)
        return -ECONNRESET;
    stream->in.end += (size_t)n;
    return n;
}

static ssize_t write_record(PeerStream *stream) {
    Buffer *out = &stream->out;
    ssize_t n;

    /* GnuTLS finishes an interrupted record when it is given no data, and then returns that record's size. */
    if (stream->send_was_interrupted)
        n = gnutls_record_send(stream->tls, NULL, 0);
    else
        n = gnutls_record_send(stream->tls, buffer_data(out), buffer_size(out));
    stream->send_was_interrupted = must_wait(n);

    if (stream->send_was_interrupted)
        return 0;
    if (n < 0)
        return -ECONNRESET;
    buffer_consume(out, (size_t)n);
    return n;
}

ssize_t stream_write(PeerStream *stream) {
    if (buffer_size(&stream->out) == 0)
        return 0;
    if (stream->tls)
        return write_record(stream);
    ssize_t n = buffer_write(&stream->out, stream->socket);
    return n < 0 ? -ECONNRESET : n;
}

int stream_await_input(PeerStream *stream, usec_t deadline) {
    for (;;) {
        ssize_t n = stream_read(stream);
        if (n != 0)
            return n < 0 ? (int)n : 0;
        int r = await_socket(stream, POLLIN, deadline);
        if (r < 0)
            return r;
    }
}

int stream_flush(PeerStream *stream, usec_t deadline) {
    while (buffer_size(&stream->out) > 0) {
        ssize_t n = stream_write(stream);
        if (n == 0)
            n = await_socket(stream, POLLOUT, deadline);
        if (n < 0)
            return (int)n;
    }
    return 0;
}

void stream_finish(PeerStream *stream) {
    usec_t deadline = now(CLOCK_MONOTONIC) + 2 * SECOND;

    while (stream->tls && must_wait(gnutls_bye(stream->tls, GNUTLS_SHUT_WR)))
        if (await_socket(stream, POLLOUT, deadline) < 0)
            break;
    peer_linger(stream->socket);
}
