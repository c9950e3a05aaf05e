/* Writing the reply to a request. */
#include <ctype.h>

#include "call-stages.h"
#include "description.h"
#include "session.h"

/* E2B's blocking SDK reads a background command's output only once the program waits for it. */
#define UNREAD_REPLY_TIMEOUT HOUR
#define LAST_CHUNK "0" CRLF CRLF

int call_add_header(Call *call, const char *name, const char *value, Error *error) {
    HeadWriter writer = {.out = &call->reply_headers};

    for (const char *each = value; *each; each++)
        if (iscntrl((unsigned char)*each))
            return refuse(error, "bad_request", "the header %s would have a control character", name);
    head_write(&writer, "%s: %s" CRLF, name, value);
    return writer.result < 0 ? error_oom(error) : 0;
}

static int flush(Call *call, Error *error) {
    if (stream_flush(&call->session->stream, session_deadline(call->session, UNREAD_REPLY_TIMEOUT)) < 0)
        return client_interrupted(error);
    return 0;
}

/* An unread body would be taken for the next request, and only a known caller's is worth skipping. */
static bool can_keep_alive(const Call *call) {
    if (!call->http.keeps_alive)
        return false;
    if (body_has_ended(&call->http.body))
        return true;
    if (call->http.expects_continue && !call->has_invited_body)
        return false;
    return session_is_admitted(call->session);
}

static int write_head(Call *call, unsigned status, const char *content_type, uint64_t size, Error *error) {
    HeadWriter writer = {.out = &call->session->stream.out};

    assert(call->reply_state == REPLY_NOT_BEGUN);
    call->reply_state = REPLY_STREAMING;
    call->status = status;
    call->reply_left = size;
    call->keeps_alive = can_keep_alive(call);
    call->writes_chunks = size == REPLY_SIZE_UNKNOWN && !call->http.is_http_1_0;

    head_write(&writer, "HTTP/1.1 %u %s" CRLF, status, status < 400 ? "OK" : "Error");
    if (content_type)
        head_write(&writer, "Content-Type: %s" CRLF, content_type);
    if (call->writes_chunks)
        head_write(&writer, "Transfer-Encoding: chunked" CRLF "X-Accel-Buffering: no" CRLF);
    else if (size != REPLY_SIZE_UNKNOWN && status != 204)
        head_write(&writer, "Content-Length: %" PRIu64 CRLF, size);
    if (!call->keeps_alive)
        head_write(&writer, "Connection: close" CRLF);
    /* A guest chose the bytes of a file, and a browser can open a signed URL. It must not run them as a page.
     */
    head_write(&writer, "X-Content-Type-Options: nosniff" CRLF "Content-Security-Policy: sandbox" CRLF);
    head_write(&writer, "Cache-Control: no-store" CRLF "Request-Id: %s" CRLF, call->request.id);
    head_write(&writer, "%.*s" CRLF, (int)buffer_size(&call->reply_headers),
               buffer_data(&call->reply_headers));
    return writer.result < 0 ? error_oom(error) : 0;
}

int call_begin_stream(Call *call, unsigned status, const char *content_type, uint64_t size, Error *error) {
    int r = write_head(call, status, content_type, size, error);
    if (r < 0)
        return r;
    return flush(call, error);
}

static int write_body(Call *call, const void *data, size_t size, Error *error) {
    Buffer *out = &call->session->stream.out;

    assert(call->reply_state == REPLY_STREAMING);
    if (call->reply_left != REPLY_SIZE_UNKNOWN) {
        if (size > call->reply_left)
            return error_set(error, EOVERFLOW, "the reply is longer than it was announced");
        call->reply_left -= size;
    }
    if (size > 0 && !request_has_method(&call->http, "HEAD")) {
        int r = call->writes_chunks ? http_write_chunk(data, size, out) : buffer_append(out, data, size);
        if (r < 0)
            return error_oom(error);
    }
    return flush(call, error);
}

int call_write(Call *call, const void *data, size_t size, Error *error) {
    int r = call_check_key(call, error);
    if (r < 0)
        return r;
    return write_body(call, data, size, error);
}

int call_end_reply(Call *call, Error *error) {
    if (call->reply_state == REPLY_COMPLETE)
        return 0;
    assert(call->reply_state == REPLY_STREAMING);
    if (call->reply_left != REPLY_SIZE_UNKNOWN && call->reply_left > 0)
        return error_set(error, ENODATA, "the reply is shorter than it was announced");
    if (call->writes_chunks && buffer_append(&call->session->stream.out, LAST_CHUNK, strlen(LAST_CHUNK)) < 0)
        return error_oom(error);
    int r = flush(call, error);
    if (r < 0)
        return r;
    call->reply_state = REPLY_COMPLETE;
    return 0;
}

int call_reply_json(Call *call, unsigned status, json_t *value, Error *error) {
    auto_json json_t *owned = value;

    auto_free char *text = owned ? json_dumps(owned, JSON_FLAGS) : NULL;
    if (!text)
        return error_oom(error);
    int r = write_head(call, status, "application/json", strlen(text), error);
    if (r < 0)
        return r;
    r = write_body(call, text, strlen(text), error);
    if (r < 0)
        return r;
    return call_end_reply(call, error);
}

int call_reply_empty(Call *call, unsigned status, Error *error) {
    int r = write_head(call, status, NULL, 0, error);
    if (r < 0)
        return r;
    return call_end_reply(call, error);
}

int call_reply_failure(Call *call, unsigned status, const char *message, Error *error) {
    json_t *failure =
        json_pack("{s:i,s:o}", "code", (int)status, "message", json_lossy(message, strlen(message)));

    return call_reply_json(call, status, failure, error);
}
