/* The bytes of an accepted connection, with or without TLS. */
#pragma once

#include <gnutls/gnutls.h>

#include "buffer.h"
#include "tls-settings.h"

typedef struct PeerStream {
    int socket;
    gnutls_session_t tls; /* NULL for plain text. */
    Buffer in, out;
    bool send_was_interrupted; /* GnuTLS holds a record that the socket has not taken. */
} PeerStream;

/* Parses what tls_load() gave, for stream_start_tls(). It is called once, before the first fork. */
int stream_load_tls(const char *prefix, const Tls *tls, Error *error);

/* Deadlines are on the monotonic clock. A call that has one gives -ETIMEDOUT when it passes. */
int stream_start_tls(PeerStream *stream, usec_t deadline);

/* These two never wait. They return how many bytes they moved, which may be 0, and -ECONNRESET once the
 * peer has gone. Call stream_read() until it returns 0 before polling, because GnuTLS may hold more. */
ssize_t stream_read(PeerStream *stream);
ssize_t stream_write(PeerStream *stream);

/* Waits until at least one more byte is in `in`. */
int stream_await_input(PeerStream *stream, usec_t deadline);
/* Waits until `out` is empty. */
int stream_flush(PeerStream *stream, usec_t deadline);

/* Ends the connection in an orderly way, after a complete reply. */
void stream_finish(PeerStream *stream);
