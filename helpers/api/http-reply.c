/* The reply to an HTTP request, and the HTTP status for each reason of a failure. */
#include "http-reply.h"

#include "wording.h"

#define DOWNLOAD_BLOCK (128 * KIB)

typedef struct ErrorClass {
    const char *reason;
    unsigned status;
    bool may_retry; /* The same request may succeed in a moment. */
} ErrorClass;

/* sbx(7) and sbx-api(8) explain the reasons. One that is not listed is a fault of the host, and gets 500. */
static const ErrorClass error_classes[] = {
    {"bad_image", 400},
    {"bad_path", 400},
    {"bad_pattern", 400},
    {"bad_request", 400},
    {"bad_workspace", 400},
    {"interrupted", 400},
    {"name_too_long", 400},
    {"unknown_user", 400},

    {"unauthorized", 401},

    {"needs_tls", 403},
    {"not_allowed", 403},
    {"over_limit", 403},
    {"permission_denied", 403},

    {"no_context", 404},
    {"no_execution", 404},
    {"no_file", 404},
    {"no_image", 404},
    {"no_key", 404},
    {"no_preview", 404},
    {"no_route", 404},
    {"no_sandbox", 404},
    {"no_snapshot", 404},
    {"no_task", 404},
    {"no_watcher", 404},
    {"no_worker", 404},

    {"bad_method", 405},

    {"bad_snapshot", 409},
    {"copy_failed", 409},
    {"has_secrets", 409},
    {"in_progress", 409, .may_retry = true},
    {"incompatible", 409},
    {"input_in_use", 409},
    {"name_in_use", 409, .may_retry = true},
    {"not_finished", 409},
    {"not_ready", 409, .may_retry = true},
    {"old_agent", 409},
    {"previews_off", 409},
    {"port_closed", 409},
    {"port_in_use", 409},
    {"sandbox_ended", 409},
    {"sandbox_paused", 409},
    {"spent", 409},
    {"worker_active", 409},

    /* The guest's files are not as the request needs them. */
    {"ambiguous_match", 409},
    {"disk_full", 409},
    {"file_busy", 409},
    {"file_changed", 409},
    {"file_exists", 409},
    {"folder_not_empty", 409},
    {"is_a_folder", 409},
    {"link_loop", 409},
    {"no_match", 409},
    {"not_a_folder", 409},
    {"query_failed", 409},
    {"read_only", 409},
    {"special_file", 409},
    {"too_many_open", 409},

    {"too_large", 413},

    {"idempotency_mismatch", 422},
    {"build_failed", 422},
    {"bad_build_result", 422},
    {"start_failed", 422},

    {"no_resources", 429, .may_retry = true},
    {"quota", 429},
    {"rate_limited", 429, .may_retry = true},

    {"busy", 503, .may_retry = true},
    {"capacity", 503, .may_retry = true},
    {"no_broker", 503, .may_retry = true},
    {"no_space", 503},
    {"store_unavailable", 503, .may_retry = true},
    {"unhealthy", 503, .may_retry = true},
    {"unresponsive", 503, .may_retry = true},
};

static ErrorClass classify(const Error *error) {
    for (size_t i = 0; i < COUNT_OF(error_classes); i++)
        if (has_reason(error, error_classes[i].reason))
            return error_classes[i];
    return (ErrorClass){.status = MHD_HTTP_INTERNAL_SERVER_ERROR};
}

void reply_done(Reply *reply) {
    json_decref(reply->json);
    buffer_done(&reply->bytes);
    fd_close(&reply->file);
    event_stream_free(&reply->stream);
    build_stream_free(&reply->build);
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

    ErrorClass class = classify(error);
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

static ssize_t read_stream(void *userdata, uint64_t position, char *out, size_t room) {
    const Reply *reply = userdata;
    ssize_t n = reply->build ? build_stream_read(reply->build, out, room)
                             : event_stream_read(reply->stream, out, room);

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
    if (reply->stream || reply->build)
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
    if (reply->stream || reply->build || reply->download)
        add_header(response, "X-Accel-Buffering", "no");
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
