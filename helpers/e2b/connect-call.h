/* Serving a call of the Connect protocol, in which E2B's clients speak to envd. Only JSON is served. */
#pragma once

#include "call.h"

/* Reads the message of a unary call. */
int connect_read_request(Call *call, json_t **ret, Error *error);
/* json_unpack(), which refuses a message that does not have the format. */
int connect_unpack(const json_t *message, Error *error, const char *format, ...);
/* Answers a unary call, and takes ownership of the message. */
int connect_reply(Call *call, json_t *message, Error *error);

/* A streaming call. Its times are on the monotonic clock. */
typedef struct ConnectStream {
    Call *call;
    Buffer in;
    usec_t timeout;  /* The client's limit for the whole call, or FOREVER. */
    usec_t deadline; /* When that runs out. A handler that enforces it otherwise sets this to FOREVER. */
    usec_t keepalive_interval, last_sent;
    usec_t trim_at;           /* When the call has lasted long enough for call_trim_memory(). */
    const char *failure_code; /* See connect_fail(). */
} ConnectStream;

/* Runs the handler, and sends the last frame, which has its error if it failed. */
int connect_serve_stream(Call *call, int (*handler)(ConnectStream *stream, Error *error), Error *error);

/* Returns 1 with the client's next message, or 0 after its last. */
int connect_receive(ConnectStream *stream, json_t **ret, Error *error);
/* Reads a request that has exactly one message. */
int connect_receive_only(ConnectStream *stream, json_t **ret, Error *error);
/* Takes ownership of the message. NULL gives -ENOMEM. */
int connect_send(ConnectStream *stream, json_t *message, Error *error);

/* A handler calls this before each wait, and then waits for at most *ret_patience. It fails once the deadline
 * has passed, and sends the JSON text `keepalive` if the stream has been silent for long enough. */
int connect_tend(ConnectStream *stream, const char *keepalive, usec_t *ret_patience, Error *error);

/* For a failure that none of sbx's reasons stands for. The error has the message, which the client gets as it
 * is, with this code of Connect's. Returns a negative errno. */
int connect_fail(ConnectStream *stream, const char *code, Error *error);
