/* Reading a request's headers, arguments and body. */
#include "call-stages.h"
#include "description.h"
#include "format.h"
#include "json-bounded.h"
#include "session.h"

#define BODY_SILENCE_MAX MINUTE
#define CONTINUE "HTTP/1.1 100 Continue" CRLF CRLF

const char *call_header(const Call *call, const char *name) {
    return head_value(&call->http.head, name);
}

const char *call_argument(const Call *call, const char *name) {
    return json_get_text(call->arguments, name, NULL);
}

bool call_uses_tls(const Call *call) {
    return call->session->stream.tls || head_lists(&call->http.head, "X-Forwarded-Proto", "https");
}

static int invite_body(Call *call, Error *error) {
    PeerStream *stream = &call->session->stream;

    if (!call->http.expects_continue || call->has_invited_body || call->reply_state != REPLY_NOT_BEGUN)
        return 0;
    call->has_invited_body = true;
    if (buffer_append(&stream->out, CONTINUE, strlen(CONTINUE)) < 0)
        return error_oom(error);
    if (stream_flush(stream, session_deadline(call->session, BODY_SILENCE_MAX)) < 0)
        return client_interrupted(error);
    return 0;
}

/* After any failure here, the start of the next request is unknown. */
static int receive(Call *call, Error *error) {
    PeerStream *stream = &call->session->stream;

    int r = invite_body(call, error);
    if (r < 0)
        return r;
    for (;;) {
        if (body_pass(&call->http.body, &stream->in, &call->body) < 0)
            return refuse(error, "bad_request", "the body's chunks are malformed");
        if (buffer_size(&call->body) > 0 || body_has_ended(&call->http.body))
            return 0;

        usec_t deadline = session_deadline(call->session, BODY_SILENCE_MAX);
        r = now(CLOCK_MONOTONIC) < deadline ? stream_await_input(stream, deadline) : -ETIMEDOUT;
        if (r == -ETIMEDOUT)
            return refuse(error, "bad_request", "the rest of the body did not arrive");
        if (r < 0)
            return client_interrupted(error);
    }
}

static int refuse_size(uint64_t limit, Error *error) {
    return refuse(error, "too_large", "the body is larger than the limit of %s", format_size(limit).text);
}

ssize_t call_read_body(Call *call, uint64_t limit, const uint8_t **ret_data, Error *error) {
    Body *framing = &call->http.body;

    buffer_consume(&call->body, buffer_size(&call->body));
    *ret_data = buffer_data(&call->body);
    if (body_has_ended(framing))
        return 0;
    if (framing->framing == FRAMING_LENGTH && call->body_size + framing->left > limit)
        return refuse_size(limit, error);

    framing->writes_chunks = false;
    int r = receive(call, error);
    if (r >= 0)
        r = call_check_key(call, error);
    if (r < 0) {
        call->http.keeps_alive = false;
        call->keeps_alive = false;
        return r;
    }
    call->body_size += buffer_size(&call->body);
    if (call->body_size > limit)
        return refuse_size(limit, error);
    *ret_data = buffer_data(&call->body);
    return (ssize_t)buffer_size(&call->body);
}

static int parse_json(const Buffer *text, json_t **ret, Error *error) {
    auto_json json_t *value = NULL;

    if (buffer_size(text) == 0)
        return description_return(json_object(), ret, error);
    int r = json_parse_bounded(buffer_data(text), buffer_size(text), "the body", &value, error);
    if (r < 0)
        return r;
    if (!json_is_object(value))
        return refuse(error, "bad_request", "the body must be a JSON object");
    *ret = TAKE(value);
    return 0;
}

int call_read_json(Call *call, json_t **ret, Error *error) {
    ON_EXIT(buffer_done) Buffer text = {0};

    for (;;) {
        const uint8_t *data;

        ssize_t n = call_read_body(call, JSON_BODY_MAX, &data, error);
        if (n < 0)
            return (int)n;
        if (n == 0)
            return parse_json(&text, ret, error);
        if (buffer_append(&text, data, (size_t)n) < 0)
            return error_oom(error);
    }
}

/* Many clients read a reply only once they have sent the whole body. */
bool call_skip_body(Call *call) {
    uint64_t limit = 2 * service_setting(&call->session->service, KEY_API_MAX_TRANSFER) + JSON_BODY_MAX;
    const uint8_t *data;
    ssize_t n;

    do
        n = call_read_body(call, limit, &data, &(Error){0});
    while (n > 0);
    return n == 0;
}
