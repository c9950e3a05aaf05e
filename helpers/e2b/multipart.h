/* Reads a multipart/form-data body (RFC 7578) as it arrives.
 *
 * libmicrohttpd's reader works only on a connection of that library's, which this front does not use. */
#pragma once

#include "buffer.h"

/* RFC 2046 sets this limit. */
#define MULTIPART_BOUNDARY_MAX 70
#define MULTIPART_HEAD_MAX (32 * KIB)

typedef enum MultipartState {
    MULTIPART_IN_PREAMBLE,
    MULTIPART_IN_HEAD,
    MULTIPART_IN_CONTENT,
    MULTIPART_ENDED,
} MultipartState;

typedef struct MultipartReader {
    MultipartState state;
    char delimiter[sizeof "\r\n--" + MULTIPART_BOUNDARY_MAX];
    Buffer pending; /* It never holds more than one head, beyond the bytes that were last added. */
    size_t head_scanned;
    char *name, *filename;
} MultipartReader;

typedef enum MultipartEventType {
    MULTIPART_PART,     /* A part begins. */
    MULTIPART_DATA,     /* It has at least one byte of the part's content. */
    MULTIPART_PART_END, /* The delimiter after the part has come, so its content is whole. */
} MultipartEventType;

/* Its pointers are valid until the reader is next used. */
typedef struct MultipartEvent {
    MultipartEventType type;
    const char *name, *filename; /* Of a part that begins. Each is NULL if the part has none. */
    const uint8_t *data;
    size_t size;
} MultipartEvent;

/* Whether a header's value, such as that of Content-Type, is this word, with or without parameters. */
bool media_type_is(const char *value, const char *type);

/* `reader` starts out as all zeroes, and needs multipart_done() even after a failure. */
int multipart_begin(MultipartReader *reader, const char *content_type, Error *error);
void multipart_done(MultipartReader *reader);

int multipart_add(MultipartReader *reader, const void *data, size_t size, Error *error);
/* Returns 1 with an event, or 0 if more must be added. */
int multipart_next(MultipartReader *reader, MultipartEvent *ret, Error *error);
/* Call it at the end of the body. It fails unless the closing delimiter has come. */
int multipart_finish(const MultipartReader *reader, Error *error);
