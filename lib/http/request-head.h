/* The head of an HTTP/1 request, as a server reads it. */
#pragma once

#include "http-framing.h"

/* All zeroes is a request that has not arrived yet. The texts point into `head`. */
typedef struct RequestHead {
    Head head;
    Body body;
    const char *method;
    const char *target; /* The path and the query, as they were sent. */
    const char *host;   /* The header Host, which may have a port. */
    bool is_http_1_0;
    bool keeps_alive;
    bool expects_continue;
} RequestHead;

/* Takes a request's head from the input. It returns as head_take() does. */
int request_head_take(RequestHead *request, Buffer *in);
void request_head_done(RequestHead *request);

static inline bool request_has_method(const RequestHead *request, const char *method) {
    return request->method && str_equal(request->method, method);
}
