/* The handlers of the operations on a tenant's images. */
#include "http-images.h"

#include "file.h"
#include "service-build.h"
#include "service-images.h"

static const char *image_of(const Call *call) {
    return route_text(&call->route, "image");
}

/* The body's first line is the order. It is not in the URL, because it may hold secrets. */
static int read_order(Call *call, json_t **ret, uint64_t *ret_size, Error *error) {
    auto_free char *head = malloc(JSON_BODY_MAX);
    if (!head)
        return error_oom(error);
    ssize_t n = pread(call->body.file, head, JSON_BODY_MAX, 0);
    if (n < 0)
        return error_system(error, errno, "cannot read the body back");

    const char *newline = memchr(head, '\n', (size_t)n);
    if (!newline && call->body.size > (uint64_t)n)
        return refuse(error, "too_large", "the body's first line is longer than the limit of 4M");
    *ret_size = newline ? (uint64_t)(newline - head) + 1 : (uint64_t)n;

    auto_json json_t *schema = json_pack("{s:s}", "$ref", "#/components/schemas/BuildRequest");
    if (!schema)
        return error_oom(error);
    Operation first_line = {.body_schema = schema, .needs_body = true};
    return contract_read_body(&first_line, head, *ret_size, ret, &call->request.blame, error);
}

/* A tar is read from the start of its file. The body is closed, so that the order's secrets are in no file
 * during the build. */
static int take_context(Body *body, uint64_t start, Error *error) {
    auto_close int whole = take_fd(&body->file);

    auto_close int context = client_temporary_file(error);
    if (context < 0)
        return context;
    int r = file_copy_range(whole, start, body->size, context, 0);
    if (r < 0)
        return refuse(error, r == -ENOSPC ? "no_space" : "host_error", "cannot store the context: %s",
                      strerror(-r));
    return take_fd(&context);
}

int handle_build_image(Call *call, Error *error) {
    auto_json json_t *order = NULL;
    BuildStream *stream = NULL;
    uint64_t order_size = 0;

    int r = read_order(call, &order, &order_size, error);
    if (r < 0)
        return r;
    r = build_admit(&call->request, order, error);
    if (r < 0)
        return r;
    auto_close int context = take_context(&call->body, order_size, error);
    if (context < 0)
        return context;
    r = build_stream_new(&call->request, order, context, &stream, error);
    if (r < 0)
        return r;
    reply_set_build(&call->reply, stream);
    return 0;
}

int handle_get_image(Call *call, Error *error) {
    return images_get(&call->request, image_of(call), &call->reply.json, error);
}

int handle_tag_image(Call *call, Error *error) {
    const char *name = json_get_text(call->body.json, "name", "");

    return images_tag(&call->request, image_of(call), name, &call->reply.json, error);
}

int handle_warm_image(Call *call, Error *error) {
    return images_warm(&call->request, image_of(call), call->body.json, &call->reply.json, error);
}

int handle_delete_image(Call *call, Error *error) {
    int r = images_delete(&call->request, image_of(call), error);
    if (r < 0)
        return r;
    return description_return(json_pack("{s:s,s:b}", "id", image_of(call), "deleted", true),
                              &call->reply.json, error);
}
