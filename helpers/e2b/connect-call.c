#include "connect-call.h"

#include <stdarg.h>

#include "connect-frames.h"
#include "failure.h"
#include "format.h"
#include "multipart.h"
#include "service-files.h"

#define UNARY_TYPE "application/json"
#define STREAM_TYPE "application/connect+json"

/* A message that is larger than this takes one of the tenant's turns at a transfer. */
#define MESSAGE_HELD_FREELY MIB
#define KEEPALIVE_DEFAULT (90 * SECOND)
#define KEEPALIVE_SECONDS_MAX 3600
/* Connect allows ten digits. */
#define TIMEOUT_MSEC_MAX UINT64_C(9999999999)
/* Most commands end sooner, and the next would have to open the registry again. */
#define TRIM_DELAY (2 * SECOND)

static int check_content_type(const Call *call, const char *expected, Error *error) {
    const char *coding = call_header(call, "Content-Encoding") ?: "identity";

    if (!media_type_is(call_header(call, "Content-Type") ?: "", expected))
        return refuse(error, "unimplemented", "this call takes only the Content-Type %s", expected);
    if (!str_equal(coding, "identity"))
        return refuse(error, "unimplemented", "this server takes no compressed messages");
    return 0;
}

/* Appends more of the body. Returns 1, or 0 at its end. */
static int read_more(Call *call, uint64_t limit, Buffer *in, Error *error) {
    const uint8_t *data;

    ssize_t n = call_read_body(call, limit, &data, error);
    if (n <= 0)
        return (int)n;
    if (buffer_size(in) + (size_t)n > MESSAGE_HELD_FREELY) {
        int r = request_begin_transfer(&call->request, error);
        if (r < 0)
            return r;
    }
    return buffer_append(in, data, (size_t)n) < 0 ? error_oom(error) : 1;
}

int connect_read_request(Call *call, json_t **ret, Error *error) {
    ON_EXIT(buffer_done) Buffer text = {0};

    int r = check_content_type(call, UNARY_TYPE, error);
    if (r < 0)
        return r;
    do
        r = read_more(call, CONNECT_MESSAGE_MAX, &text, error);
    while (r > 0);
    if (r < 0)
        return has_reason(error, "too_large") ? connect_refuse_size(error) : r;
    return connect_parse_message(buffer_data(&text), buffer_size(&text), ret, error);
}

int connect_unpack(const json_t *message, Error *error, const char *format, ...) {
    json_error_t complaint;
    va_list arguments;

    va_start(arguments, format);
    int r = json_vunpack_ex((json_t *)message, &complaint, 0, format, arguments);
    va_end(arguments);
    if (r < 0)
        return refuse(error, "bad_request", "a member of the message is missing or has the wrong type: %s",
                      complaint.text);
    return 0;
}

int connect_reply(Call *call, json_t *message, Error *error) {
    return call_reply_json(call, 200, message, error);
}

/* Streams */

int connect_receive(ConnectStream *stream, json_t **ret, Error *error) {
    uint64_t limit = files_transfer_limit(&stream->call->request) + CONNECT_MESSAGE_MAX;

    for (;;) {
        int r = connect_take_frame(&stream->in, ret, error);
        if (r != 0)
            return r;
        r = read_more(stream->call, limit, &stream->in, error);
        if (r == 0 && buffer_size(&stream->in) > 0)
            return refuse(error, "bad_request", "the body ends in the middle of a frame");
        if (r <= 0)
            return r;
    }
}

int connect_receive_only(ConnectStream *stream, json_t **ret, Error *error) {
    auto_json json_t *first = NULL, *second = NULL;

    int r = connect_receive(stream, &first, error);
    if (r > 0)
        r = connect_receive(stream, &second, error);
    if (r < 0)
        return r;
    if (!first || second)
        return refuse(error, "bad_request", "this call takes exactly one message");

    /* A stream may last for hours, so it must not keep what a large request has needed. */
    buffer_done(&stream->in);
    fd_close(&stream->call->request.transfer_lock);
    *ret = TAKE(first);
    return 0;
}

static int send_frame(ConnectStream *stream, ConnectFrameKind kind, json_t *message, Error *error) {
    ON_EXIT(buffer_done) Buffer frame = {0};
    Call *call = stream->call;

    int r = connect_put_frame(&frame, kind, message);
    json_decref(message);
    if (r < 0)
        return error_oom(error);
    if (call->reply_state == REPLY_NOT_BEGUN) {
        r = call_begin_stream(call, 200, STREAM_TYPE, REPLY_SIZE_UNKNOWN, error);
        if (r < 0)
            return r;
    }
    stream->last_sent = now(CLOCK_MONOTONIC);
    return call_write(call, buffer_data(&frame), buffer_size(&frame), error);
}

int connect_send(ConnectStream *stream, json_t *message, Error *error) {
    return send_frame(stream, CONNECT_MESSAGE, message, error);
}

int connect_fail(ConnectStream *stream, const char *code, Error *error) {
    stream->failure_code = code;
    return -EREMOTE;
}

int connect_tend(ConnectStream *stream, const char *keepalive, usec_t *ret_patience, Error *error) {
    usec_t current = now(CLOCK_MONOTONIC);

    if (current >= stream->deadline)
        return refuse(error, "timeout", "the call has lasted for its timeout of %s",
                      format_time(stream->timeout).text);
    if (current >= stream->trim_at) {
        call_trim_memory(stream->call);
        stream->trim_at = FOREVER;
    }
    if (current >= stream->last_sent + stream->keepalive_interval) {
        int r = connect_send(stream, json_loads(keepalive, 0, NULL), error);
        if (r < 0)
            return r;
    }

    usec_t next = MIN(stream->deadline, stream->trim_at);
    next = MIN(next, stream->last_sent + stream->keepalive_interval);
    /* poll() takes milliseconds, so round up. */
    *ret_patience = next - current + MSEC;
    return 0;
}

static int read_times(ConnectStream *stream, Error *error) {
    const char *timeout = call_header(stream->call, "Connect-Timeout-Ms") ?: "0";
    const char *interval = call_header(stream->call, "Keepalive-Ping-Interval") ?: "";
    uint64_t number;

    if (!text_to_number(timeout, &number) || number > TIMEOUT_MSEC_MAX)
        return refuse(error, "bad_request", "Connect-Timeout-Ms must be a number of at most ten digits");
    stream->timeout = number > 0 ? number * MSEC : FOREVER;
    stream->deadline = usec_add(stream->last_sent, stream->timeout);

    if (text_to_number(interval, &number) && number > 0)
        stream->keepalive_interval = MIN(number, KEEPALIVE_SECONDS_MAX) * SECOND;
    return 0;
}

static json_t *describe_failure(ConnectStream *stream, int result, Error *error) {
    const char *code = stream->failure_code ?: failure_explain(stream->call, result, error).connect_code;

    return json_pack("{s:{s:s,s:o}}", "error", "code", code, "message",
                     json_lossy(error->message, strlen(error->message)));
}

int connect_serve_stream(Call *call, int (*handler)(ConnectStream *stream, Error *error), Error *error) {
    usec_t current = now(CLOCK_MONOTONIC);
    ConnectStream stream = {
        .call = call,
        .keepalive_interval = KEEPALIVE_DEFAULT,
        .last_sent = current,
        .trim_at = current + TRIM_DELAY,
    };

    int r = check_content_type(call, STREAM_TYPE, error);
    if (r < 0)
        return r;
    r = read_times(&stream, error);
    if (r >= 0)
        r = handler(&stream, error);
    buffer_done(&stream.in);
    if (r == -EINTR)
        return r;

    json_t *ending = r < 0 ? describe_failure(&stream, r, error) : json_object();
    *error = (Error){0};
    return send_frame(&stream, CONNECT_END, ending, error);
}
