/* The frames of a stream in the Connect protocol: a byte of flags, a 32-bit big-endian length, and JSON. */
#pragma once

#include "json.h"

#define CONNECT_HEADER_SIZE 5
/* This limits a message of a client's, whether it has a frame or not. */
#define CONNECT_MESSAGE_MAX (16 * MIB)

typedef enum ConnectFrameKind {
    CONNECT_MESSAGE = 0,
    CONNECT_COMPRESSED = 1,
    CONNECT_END = 2, /* It is a reply's last frame, and says whether the call has succeeded. */
} ConnectFrameKind;

/* Parses a client's message, which is a JSON object. No bytes count as an empty one. */
int connect_parse_message(const void *text, size_t size, json_t **ret, Error *error);

/* Takes a client's next frame from `in`. Returns 1 with its message, or 0 if more must arrive. A frame that
 * is too large is refused by its header alone. */
int connect_take_frame(Buffer *in, json_t **ret, Error *error);
/* A NULL message gives -ENOMEM. */
int connect_put_frame(Buffer *out, ConnectFrameKind kind, const json_t *message);

/* Refuses a message for its size. */
int connect_refuse_size(Error *error);
