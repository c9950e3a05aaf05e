/* What the API's streams of server-sent events share. */
#pragma once

#include "buffer.h"

/* After this long without an event, a comment is sent, so that proxies keep the connection open. */
#define EVENT_SILENCE_MAX (15 * SECOND)
#define EVENT_EMPTY_COMMENT ":\n\n"

static inline int events_add_text(Buffer *pending, const char *text) {
    return buffer_append(pending, text, strlen(text));
}

/* Moves as many bytes to `out` as fit, and returns their count. */
static inline ssize_t events_take(Buffer *pending, char *out, size_t room) {
    size_t size = MIN(room, buffer_size(pending));

    memcpy(out, buffer_data(pending), size);
    buffer_consume(pending, size);
    return (ssize_t)size;
}
