/* The frames of a WebSocket (RFC 6455) that carries a stream of bytes, as its server sees them. Binary
 * messages hold the bytes, and an empty one ends its direction. */
#pragma once

#include "buffer.h"

#define WEBSOCKET_PAYLOAD_MAX UINT16_MAX

typedef enum Opcode {
    OPCODE_CONTINUATION = 0,
    OPCODE_BINARY = 2,
    OPCODE_CLOSE = 8,
    OPCODE_PING = 9,
    OPCODE_PONG = 10,
} Opcode;

typedef enum CloseCode {
    CLOSE_NORMAL = 1000,
    CLOSE_PROTOCOL_ERROR = 1002,
    CLOSE_NOT_ALLOWED = 1008,
    CLOSE_RESET = 1011,
} CloseCode;

/* All zeroes is the start of a connection. */
typedef struct WebsocketReader {
    uint64_t left; /* Of the payload of the data frame that is being read. */
    uint8_t mask[4];
    size_t mask_offset;
    bool in_message; /* A message has begun, and its last frame has not. */
} WebsocketReader;

/* A control frame, or some bytes of a binary message. OPCODE_BINARY with no bytes is an empty message. */
typedef struct WebsocketPiece {
    Opcode opcode;
    const uint8_t *bytes; /* They are in the input's buffer, until that is next added to. */
    size_t size;
} WebsocketPiece;

/* Takes a client's next piece from `in`. A frame of any size needs no more memory than what has arrived.
 * Returns 1 with a piece, 0 if more must arrive, and -EPROTO for text or for a breach of the protocol. */
int websocket_read(WebsocketReader *reader, Buffer *in, WebsocketPiece *ret);
/* Appends a server's frame, of at most WEBSOCKET_PAYLOAD_MAX bytes. */
int websocket_write(Buffer *out, Opcode opcode, const void *payload, size_t size);
