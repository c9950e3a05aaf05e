/* Parses a client's WebSocket frames, and writes the server's. */
#include "websocket-frames.h"

#define FINAL_BIT 0x80
#define RESERVED_BITS 0x70
#define OPCODE_BITS 0x0f
#define CONTROL_BIT 0x08
#define MASKED_BIT 0x80
#define SIZE_BITS 0x7f

#define SHORT_SIZE_MAX 125
#define SIZE_IN_TWO_BYTES 126
#define SIZE_IN_EIGHT_BYTES 127
#define MASK_SIZE 4

typedef struct Header {
    size_t size; /* Of the header itself, which ends with the mask. */
    Opcode opcode;
    bool is_final;
    uint64_t payload_size;
} Header;

/* Returns 0 if the header is not whole yet. */
static int parse_header(const uint8_t *bytes, size_t available, Header *ret) {
    size_t size_bytes = 0;

    if (available < 2)
        return 0;
    if ((bytes[0] & RESERVED_BITS) || !(bytes[1] & MASKED_BIT))
        return -EPROTO;
    uint64_t size = bytes[1] & SIZE_BITS;
    if (size > SHORT_SIZE_MAX) {
        size_bytes = size == SIZE_IN_EIGHT_BYTES ? 8 : 2;
        size = 0;
    }
    if (available < 2 + size_bytes + MASK_SIZE)
        return 0;
    for (size_t i = 0; i < size_bytes; i++)
        size = size << 8 | bytes[2 + i];

    *ret = (Header){2 + size_bytes + MASK_SIZE, bytes[0] & OPCODE_BITS, bytes[0] & FINAL_BIT, size};
    return 1;
}

static bool header_is_allowed(const Header *header, bool in_message) {
    switch (header->opcode) {
    case OPCODE_CONTINUATION:
        return in_message;
    case OPCODE_BINARY:
        return !in_message;
    case OPCODE_CLOSE:
    case OPCODE_PING:
    case OPCODE_PONG:
        return header->is_final && header->payload_size <= SHORT_SIZE_MAX;
    }
    return false;
}

static WebsocketPiece take_payload(WebsocketReader *reader, Buffer *in, Opcode opcode) {
    uint8_t *bytes = buffer_data(in);
    size_t size = MIN(buffer_size(in), reader->left);
    uint8_t mask[sizeof(uint64_t)];
    size_t done = 0;

    for (size_t i = 0; i < sizeof mask; i++)
        mask[i] = reader->mask[(reader->mask_offset + i) % MASK_SIZE];
    /* The inner loop has a fixed length, so that the compiler makes one operation of it. */
    for (; size - done >= sizeof mask; done += sizeof mask)
        for (size_t i = 0; i < sizeof mask; i++)
            bytes[done + i] ^= mask[i];
    for (; done < size; done++)
        bytes[done] ^= mask[done % sizeof mask];

    reader->mask_offset = (reader->mask_offset + size) % MASK_SIZE;
    reader->left -= size;
    buffer_consume(in, size);
    return (WebsocketPiece){opcode, bytes, size};
}

int websocket_read(WebsocketReader *reader, Buffer *in, WebsocketPiece *ret) {
    while (reader->left == 0) {
        Header header;

        int r = parse_header(buffer_data(in), buffer_size(in), &header);
        if (r <= 0)
            return r;
        if (!header_is_allowed(&header, reader->in_message))
            return -EPROTO;
        bool is_control = header.opcode & CONTROL_BIT;
        if (is_control && buffer_size(in) < header.size + header.payload_size)
            return 0;

        memcpy(reader->mask, buffer_data(in) + header.size - MASK_SIZE, MASK_SIZE);
        reader->mask_offset = 0;
        reader->left = header.payload_size;
        buffer_consume(in, header.size);
        if (!is_control)
            reader->in_message = !header.is_final;

        bool is_empty_message = header.opcode == OPCODE_BINARY && header.is_final && header.payload_size == 0;
        if (is_control || is_empty_message) {
            *ret = take_payload(reader, in, header.opcode);
            return 1;
        }
    }
    if (buffer_size(in) == 0)
        return 0;
    *ret = take_payload(reader, in, OPCODE_BINARY);
    return 1;
}

int websocket_write(Buffer *out, Opcode opcode, const void *payload, size_t size) {
    bool is_short = size <= SHORT_SIZE_MAX;
    uint8_t header[] = {FINAL_BIT | opcode, is_short ? (uint8_t)size : SIZE_IN_TWO_BYTES,
                        (uint8_t)(size >> 8), (uint8_t)size};

    assert(size <= WEBSOCKET_PAYLOAD_MAX);
    int r = buffer_append(out, header, is_short ? 2 : sizeof header);
    if (r < 0)
        return r;
    return buffer_append(out, payload, size);
}
