#include "connect-frames.h"

#include <endian.h>

#include "format.h"
#include "json-bounded.h"
#include "refusal.h"

int connect_refuse_size(Error *error) {
    return refuse(error, "too_large",
                  "a message may have at most %s; send large data in several, or as a file",
                  format_size(CONNECT_MESSAGE_MAX).text);
}

int connect_parse_message(const void *text, size_t size, json_t **ret, Error *error) {
    auto_json json_t *message = NULL;

    if (size == 0) {
        text = "{}";
        size = strlen(text);
    }
    int r = json_parse_bounded(text, size, "the message", &message, error);
    if (r < 0)
        return r;
    if (!json_is_object(message))
        return refuse(error, "bad_request", "the message must be a JSON object");
    *ret = TAKE(message);
    return 0;
}

int connect_take_frame(Buffer *in, json_t **ret, Error *error) {
    const uint8_t *frame = buffer_data(in);
    uint32_t size;

    if (buffer_size(in) < CONNECT_HEADER_SIZE)
        return 0;
    if (frame[0] == CONNECT_COMPRESSED)
        return refuse(error, "unimplemented", "this server takes no compressed messages");
    if (frame[0] != CONNECT_MESSAGE)
        return refuse(error, "bad_request", "the body of a streaming call must consist of Connect's frames");
    memcpy(&size, frame + 1, sizeof size);
    size = be32toh(size);
    if (size > CONNECT_MESSAGE_MAX)
        return connect_refuse_size(error);
    if (buffer_size(in) - CONNECT_HEADER_SIZE < size)
        return 0;

    int r = connect_parse_message(frame + CONNECT_HEADER_SIZE, size, ret, error);
    if (r < 0)
        return r;
    buffer_consume(in, CONNECT_HEADER_SIZE + (size_t)size);
    return 1;
}

int connect_put_frame(Buffer *out, ConnectFrameKind kind, const json_t *message) {
    uint8_t header[CONNECT_HEADER_SIZE] = {(uint8_t)kind};

    auto_free char *text = json_dumps(message, JSON_COMPACT);
    if (!text)
        return -ENOMEM;
    size_t size = strlen(text);
    uint32_t length = htobe32((uint32_t)size);
    memcpy(header + 1, &length, sizeof length);

    int r = buffer_append(out, header, sizeof header);
    if (r < 0)
        return r;
    return buffer_append(out, text, size);
}
