/* The head of an HTTP/1 request, as a server reads it. */
#include "request-head.h"

#include <strings.h>

#define HOST_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._:[]"

static int read_request_line(RequestHead *request) {
    char *rest = request->head.first_line;

    const char *method = strsep(&rest, " ");
    const char *target = strsep(&rest, " ");
    const char *version = rest;
    if (!version || !method[0] || method[http_token_length(method)] != '\0' || strchr(target, '\t'))
        return -EBADMSG;
    request->method = method;
    request->is_http_1_0 = str_equal(version, "HTTP/1.0");
    if (!request->is_http_1_0 && !str_equal(version, "HTTP/1.1"))
        return -EBADMSG;

    /* Only a forward proxy is sent a tunnel or a whole URL. The URL would overrule the header Host. */
    if (strcasecmp(method, "CONNECT") == 0)
        return -EBADMSG;
    bool is_about_server = str_equal(method, "OPTIONS") && str_equal(target, "*");
    if (target[0] != '/' && !is_about_server)
        return -EBADMSG;
    request->target = target;
    return 0;
}

static int read_body_framing(RequestHead *request) {
    Body *body = &request->body;

    int r = body_init(body, &request->head);
    if (r < 0)
        return r;
    /* HTTP/1.0 has no chunks, so a proxy in front might see another end of the body. */
    if (request->is_http_1_0 && body->framing == FRAMING_CHUNKS)
        return -EBADMSG;
    if (body->framing == FRAMING_UNSTATED)
        body->phase = BODY_ENDED;
    return 0;
}

static int read_headers(RequestHead *request) {
    const Head *head = &request->head;

    if (head_count(head, "Host") != 1)
        return -EBADMSG;
    request->host = head_value(head, "Host");
    if (request->host[strspn(request->host, HOST_CHARACTERS)] != '\0')
        return -EBADMSG;
    int r = read_body_framing(request);
    if (r < 0)
        return r;

    request->keeps_alive = !request->is_http_1_0 && !head_lists(head, "Connection", "close");
    request->expects_continue = !request->is_http_1_0 && head_lists(head, "Expect", "100-continue");
    return 0;
}

int request_head_take(RequestHead *request, Buffer *in) {
    int r = head_take(&request->head, in, LINES_END_IN_CRLF);
    if (r <= 0)
        return r;

    r = read_request_line(request);
    if (r < 0)
        return r;
    r = read_headers(request);
    if (r < 0)
        return r;
    return 1;
}

void request_head_done(RequestHead *request) {
    head_done(&request->head);
}
