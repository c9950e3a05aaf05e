/* What sbx-preview and sbx-preview-reply tell each other.
 *
 * sbx-preview-reply has the terms as its argument, in decimal, and reads the guest's bytes from standard
 * input. Its standard output is a SOCK_SEQPACKET socket. The first byte of each packet is its type. */
#pragma once

#include "base.h"

/* All that sbx-preview-reply is told about a request. */
typedef unsigned ReplyTerms;
enum {
    TERM_NO_BODY = 1 << 0, /* The method is HEAD. */
    TERM_CHUNKS = 1 << 1,  /* The visitor understands chunks. */
    TERM_KEEP_ALIVE = 1 << 2,
    TERM_WEBSOCKET = 1 << 3,
    TERM_PRIVATE = 1 << 4,
};

#define REPLY_PACKET_MAX (64 * KIB)

typedef enum ReplyPacket {
    PACKET_BYTES = 1, /* The rest of the packet is for the visitor. */
    PACKET_UPGRADED,  /* The guest has accepted the WebSocket. */
    /* The guest has closed the connection. If that was a reset, what follows must not reach the visitor. */
    PACKET_INPUT_ENDED,

    /* One of these is the last packet. */
    PACKET_END_KEEP_ALIVE,
    PACKET_END_CLOSE,
    PACKET_CUT_SHORT, /* The guest closed the connection before its reply was complete. */
    PACKET_MALFORMED,
} ReplyPacket;
