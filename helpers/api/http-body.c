/* Receiving the body of a request. */
#include "http-body.h"

#include "client-claim.h"
#include "file.h"
#include "format.h"
#include "order.h"

void body_done(Body *body) {
    buffer_done(&body->text);
    fd_close(&body->file);
    upload_free(&body->upload);
    json_decref(TAKE(body->json));
}

static int check_size(const Body *body, uint64_t size, Error *error) {
    if (size <= body->limit.bytes)
        return 0;

    Formatted limit = format_size(body->limit.stated);
    switch (body->limit.kind) {
    case BODY_JSON:
        return refuse(error, "too_large", "the body is larger than the limit of %s", limit.text);
    case BODY_TASK:
        return order_refuse_files(body->limit.stated, error);
    case BODY_BYTES:
        return refuse(error, "too_large", "the body is larger than this host's limit of %s (APIMaxTransfer=)",
                      limit.text);
    default:
        return refuse(error, "bad_request", "this operation takes no body");
    }
}

int body_set_limit(Body *body, BodyLimit limit, uint64_t content_length, Error *error) {
    body->limit = limit;
    return check_size(body, content_length, error);
}

int body_use_file(Body *body, Error *error) {
    int fd = client_temporary_file(error);
    if (fd < 0)
        return fd;
    body->file = fd;
    return 0;
}

int body_append(Body *body, const void *data, size_t size, Error *error) {
    body->size += size;
    int r = check_size(body, body->size, error);
    if (r < 0 || body->upload)
        return r;

    if (body->file >= 0)
        r = write_all(body->file, data, size);
    else
        r = buffer_append(&body->text, data, size);
    if (r < 0)
        return refuse(error, r == -ENOSPC ? "no_space" : "host_error", "cannot store the body: %s",
                      strerror(-r));
    return 0;
}

void body_skip(Body *body, size_t size) {
    body->size += size;
}

bool body_is_far_too_large(const Body *body) {
    return body->size > 2 * body->limit.bytes + JSON_BODY_MAX;
}

int body_finish(Body *body, const Operation *operation, Blame *blame, Error *error) {
    int r = 0;

    if (operation->body_schema)
        r = contract_read_body(operation, buffer_data(&body->text), buffer_size(&body->text), &body->json,
                               blame, error);
    buffer_done(&body->text);
    return r;
}
