/* The reply to an HTTP request. */
#include "http-reply.h"

#include "error-class.h"
#include "wording.h"

#define DOWNLOAD_BLOCK (128 * KIB)

void reply_done(Reply *reply) {
    json_decref(reply->json);
    buffer_done(&reply->bytes);
    fd_close(&reply->file);
    event_stream_free(&reply->stream);
    build_stream_free(&reply->build);
    mcp_exchange_free(&reply->mcp);
    download_free(&reply->download);
    *reply = REPLY_NONE;
}

void reply_set_status(Reply *reply, unsigned status) {
    reply->status = status;
}

int reply_set_text(Reply *reply, const char *text, const char *content_type, Error *error) {
    if (buffer_append(&reply->bytes, text, strlen(text)) < 0)
        return error_oom(error);
    reply->content_type = content_type;
    return 0;
}

void reply_set_file(Reply *reply, int file, const char *content_type) {
    reply->file = file;
    reply->content_type = content_type;
}

void reply_set_stream(Reply *reply, EventStream *stream) {
    reply->stream = stream;
    reply->content_type = "text/event-stream";
}

void reply_set_build(Reply *reply, BuildStream *build) {
    reply->build = build;
    reply->content_type = "text/event-stream";
}

void reply_set_mcp(Reply *reply, McpExchange *exchange) {
    reply->mcp = exchange;
    reply->content_type = "text/event-stream";
}

void reply_set_download(Reply *reply, Download *download, const char *content_type) {
    reply->download = download;
    reply->content_type = content_type;
}

void reply_set_replayed(Reply *reply, json_t *answer) {
    reply->json = answer;
    reply->is_replayed = true;
}

void reply_set_error(Reply *reply, const Request *request, Error *error) {
    const char *member = request->blame.text;
    json_t *param = NULL;

    error_reason(error, 0, "host_error");
    wording_reword_error(error);
    if (member[0]) {
        error_prefix(error, 0, "%s", member);
        param = json_lossy(member, strlen(member));
    }

    ErrorClass class = error_classify(error);
    reply_done(reply);
    reply->status = class.status;
    reply->may_retry = class.may_retry;
    reply->json = json_pack("{s:{s:s,s:o,s:s,s:b,s:o*,s:O*}}", "error", "code", error->reason, "message",
                            json_lossy(error->message, strlen(error->message)), "request_id", request->id,
                            "retryable", class.may_retry, "param", param, "outcome", request->target.ending);

    int guest_errno = request->target.connection.guest_errno;
    const char *errno_name = guest_errno > 0 ? strerrorname_np(guest_errno) : NULL;
    if (errno_name)
        json_object_set_new(json_object_get(reply->json, "error"), "errno", json_string(errno_name));
}

static bool has_events(const Reply *reply) {
    return reply->stream || reply->build || reply->mcp;
}

static ssize_t read_events(const Reply *reply, char *out, size_t room) {
    if (reply->build)
        return build_stream_read(reply->build, out, room);
    if (reply->mcp)
        return mcp_exchange_read(reply->mcp, out, room);
    return event_stream_read(reply->stream, out, room);
}

static ssize_t read_stream(void *reply, uint64_t position, char *out, size_t room) {
    ssize_t n = read_events(reply, out, room);

    if (n < 0)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    if (n == 0)
        return MHD_CONTENT_READER_END_OF_STREAM;
    return n;
}

/* After a failure, libmicrohttpd closes the connection short of the announced length, or with no last chunk.
 */
static ssize_t read_download(void *userdata, uint64_t position, char *out, size_t room) {
    Reply *reply = userdata;

    ssize_t n = download_read(reply->download, out, room, &reply->download_error);
    if (n < 0) {
        error_reason(&reply->download_error, 0, n == -ESHUTDOWN ? "sandbox_ended" : "interrupted");
        return MHD_CONTENT_READER_END_WITH_ERROR;
    }
    if (n == 0)
        return MHD_CONTENT_READER_END_OF_STREAM;
    return n;
}

static struct MHD_Response *response_from_download(Reply *reply) {
    uint64_t size = download_size(reply->download);

    return MHD_create_response_from_callback(size == TREE_SIZE_UNKNOWN ? MHD_SIZE_UNKNOWN : size,
                                             MAX(MIN(size, DOWNLOAD_BLOCK), 1), read_download, reply, NULL);
}

static struct MHD_Response *response_from_file(int *file) {
    off_t size = lseek(*file, 0, SEEK_END);
    if (size < 0)
        return NULL;
    return MHD_create_response_from_fd64((uint64_t)size, take_fd(file));
}

static int append_json_line(Buffer *bytes, const json_t *json) {
    auto_free char *text = json_dumps(json, JSON_FLAGS);
    if (!text)
        return -ENOMEM;
    int r = buffer_append(bytes, text, strlen(text));
    if (r < 0)
        return r;
    return buffer_append(bytes, "\n", 1);
}

static struct MHD_Response *make_response(Reply *reply) {
    if (has_events(reply))
        return MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, EVENT_STREAM_BLOCK, read_stream, reply,
                                                 NULL);
    if (reply->download)
        return response_from_download(reply);
    if (reply->file >= 0)
        return response_from_file(&reply->file);
    if (reply->json) {
        int r = append_json_line(&reply->bytes, reply->json);
        if (r < 0)
            return NULL;
    }
    return MHD_create_response_from_buffer(buffer_size(&reply->bytes), buffer_data(&reply->bytes),
                                           MHD_RESPMEM_PERSISTENT);
}

static void add_header(struct MHD_Response *response, const char *name, const char *value) {
    (void)MHD_add_response_header(response, name, value);
}

enum MHD_Result reply_send(Reply *reply, const char *request_id, const char *allowed_methods,
                           struct MHD_Connection *connection) {
    struct MHD_Response *response = make_response(reply);
    if (!response)
        return MHD_NO;

    add_header(response, "Content-Type", reply->content_type ?: "application/json");
    add_header(response, "Request-Id", request_id);
    add_header(response, "Cache-Control", "no-store");
    /* A guest chose the bytes of files and output, so a browser must not guess that they are a page. */
    add_header(response, "X-Content-Type-Options", "nosniff");
    /* This tells nginx to pass each event or block on at once. */
    if (has_events(reply) || reply->download)
        add_header(response, "X-Accel-Buffering", "no");
    if (reply->mcp_session[0])
        add_header(response, "Mcp-Session-Id", reply->mcp_session);
    if (reply->is_replayed)
        add_header(response, "Idempotent-Replayed", "true");
    if (reply->may_retry)
        add_header(response, "Retry-After", "1");
    if (reply->status == MHD_HTTP_UNAUTHORIZED)
        add_header(response, "WWW-Authenticate", "Bearer");
    if (reply->status == MHD_HTTP_METHOD_NOT_ALLOWED)
        add_header(response, "Allow", allowed_methods);

    enum MHD_Result queued = MHD_queue_response(connection, reply->status, response);
    MHD_destroy_response(response);
    return queued;
}
