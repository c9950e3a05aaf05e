/* Receiving the body of a request. JSON is collected in memory, a command's input in a temporary file, and an
 * upload nowhere. */
#pragma once

#include "contract.h"
#include "service-upload.h"

#define JSON_BODY_MAX (4 * MIB)

typedef enum BodyKind {
    BODY_UNWANTED,
    BODY_JSON,
    BODY_TASK, /* JSON that also holds a task's files. */
    BODY_BYTES,
} BodyKind;

typedef struct BodyLimit {
    BodyKind kind;
    uint64_t bytes;  /* As it is sent. */
    uint64_t stated; /* What the manual or sbx.conf calls the limit, which leaves out the encoding. */
} BodyLimit;

typedef struct Body {
    uint64_t size; /* How much has arrived, whether it was kept or not. */
    BodyLimit limit;
    Buffer text;
    int file;
    Upload *upload; /* If this is set, the body is only counted here, and the call passes it on. */
    json_t *json;   /* It is set by body_finish(), if the operation takes JSON. */
} Body;

#define BODY_NONE ((Body){.file = -1})
void body_done(Body *body);

/* Refuses at once a body whose Content-Length is above the limit. */
int body_set_limit(Body *body, BodyLimit limit, uint64_t content_length, Error *error);
int body_use_file(Body *body, Error *error);

int body_append(Body *body, const void *data, size_t size, Error *error);
/* Counts bytes that are not kept, because the request has failed already. */
void body_skip(Body *body, size_t size);
/* Whether the caller has sent so much that the connection should be dropped without an answer. */
bool body_is_far_too_large(const Body *body);

/* Parses and validates the body, if the operation takes JSON. */
int body_finish(Body *body, const Operation *operation, Blame *blame, Error *error);
