/* Where the body of an HTTP/1 message ends. A body is streamed, and its chunks are written anew. Their
 * extensions and trailers are dropped, so nothing but the body's own bytes is passed on. */
#pragma once

#include "http-head.h"

/* These limit the line before a chunk, and all trailers together. */
#define CHUNK_LINE_MAX (4 * KIB)
#define TRAILERS_SIZE_MAX (16 * KIB)

typedef enum Framing {
    FRAMING_UNSTATED, /* A request then has no body, and a reply's body ends with the connection. */
    FRAMING_LENGTH,
    FRAMING_CHUNKS,
} Framing;

/* What is expected next. */
typedef enum BodyPhase {
    BODY_DATA,
    BODY_CHUNK_SIZE,
    BODY_CHUNK_END,
    BODY_TRAILER,
    BODY_ENDED,
} BodyPhase;

typedef struct Body {
    Framing framing;
    bool writes_chunks; /* The output is in chunks. body_init() sets it if the input is. */
    BodyPhase phase;
    uint64_t left; /* The bytes that remain of the body or of a chunk. */
    size_t trailers_size;
} Body;

/* Reads the framing from a head. It gives -EBADMSG if two readers might disagree about it. */
int body_init(Body *body, const Head *head);
/* Writes the header that announces the output's framing, if there is one. Call it before body_pass(). */
void body_write_header(const Body *body, HeadWriter *writer);

/* Moves what has arrived of the body from `in` to `out`, and leaves whatever follows the body in `in`. It
 * gives -EBADMSG for malformed chunks. */
int body_pass(Body *body, Buffer *in, Buffer *out);
/* Call this at the end of the input. It gives -ECONNRESET if the body is incomplete. */
int body_end_input(Body *body, Buffer *out);

/* Appends one chunk. An empty one would end the body. */
int http_write_chunk(const void *data, size_t size, Buffer *out);

static inline bool body_has_ended(const Body *body) {
    return body->phase == BODY_ENDED;
}
