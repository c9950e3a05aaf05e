/* A build blocks, and libmicrohttpd asks for a reply piece by piece. So a child process builds, and writes
 * the events to a pipe. A caller that reads slowly makes the build wait, and costs no memory. */
#include "build-stream.h"

#include <poll.h>

#include "file.h"
#include "http-reply.h"
#include "process.h"
#include "server-events.h"
#include "service-build.h"

struct BuildStream {
    int events;
    pid_t child;
    bool is_inside_event;
};

typedef struct BuildChild {
    Request *request;
    const json_t *order;
    int context, events, parents_end;
} BuildChild;

static int send_event(int events, json_t *taken) {
    auto_json json_t *event = taken;

    auto_free char *data = json_dumps(event, JSON_FLAGS);
    if (!data)
        return -ENOMEM;
    return dprintf(events, "data: %s\n\n", data) < 0 ? -errno : 0;
}

static int send_log_line(void *userdata, const char *line) {
    const BuildChild *child = userdata;

    return send_event(child->events,
                      json_pack("{s:s,s:o}", "type", "log", "text", json_lossy(line, strlen(line))));
}

static json_t *describe_failure(Request *request, const BuildReport *report, Error *error) {
    ON_EXIT(reply_done) Reply reply = REPLY_NONE;

    reply_set_error(&reply, request, error);
    json_t *detail = json_object_get(reply.json, "error");
    if (report->line > 0)
        json_object_set_new(detail, "line", json_integer(report->line));
    if (report->output)
        json_object_set_new(detail, "output", json_lossy(report->output, strlen(report->output)));
    if (reply.status >= MHD_HTTP_INTERNAL_SERVER_ERROR)
        say("the build of request %s failed: %s", request->id, error->message);
    return json_pack("{s:s,s:i,s:O}", "type", "error", "http_status", (int)reply.status, "error", detail);
}

static int build_in_child(void *userdata) {
    BuildChild *child = userdata;
    TenantBuild build = {
        .order = child->order, .context = child->context, .log = send_log_line, .userdata = child};
    ON_EXIT(build_report_done) BuildReport report = {0};
    json_t *image = NULL, *ending;
    Error error = {0};

    fd_close(&child->parents_end);
    int r = build_run(child->request, &build, &report, &image, &error);
    request_conclude(child->request, r, &error);
    if (r < 0)
        ending = describe_failure(child->request, &report, &error);
    else
        ending = json_pack("{s:s,s:o,s:b}", "type", "end", "image", image, "unchanged", report.unchanged);
    return send_event(child->events, ending) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

int build_stream_new(Request *request, const json_t *order, int context, BuildStream **ret, Error *error) {
    auto_free BuildStream *stream = calloc(1, sizeof *stream);
    int ends[2];

    if (!stream)
        return error_oom(error);
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_system(error, errno, "cannot start the build");
    auto_close int reading = ends[0], writing = ends[1];

    /* A database connection does not survive a fork. Each side opens its own when it next needs one. */
    sql_close(&request->service->registry);
    task_connection_close(&request->service->tasks);
    BuildChild child = {request, order, context, writing, reading};
    stream->child =
        process_spawn(&(Spawn){.function = build_in_child, .userdata = &child, .dies_with_parent = true});
    if (stream->child < 0)
        return error_system(error, stream->child, "cannot start the build");
    stream->events = take_fd(&reading);
    *ret = TAKE(stream);
    return 0;
}

void build_stream_free(BuildStream **stream) {
    if (!*stream)
        return;
    /* The child sees that the caller has hung up, or else that nobody reads its next line. */
    fd_close(&(*stream)->events);
    (void)process_wait((*stream)->child);
    free(TAKE(*stream));
}

ssize_t build_stream_read(BuildStream *stream, char *out, size_t room) {
    struct pollfd events = {.fd = stream->events, .events = POLLIN};

    bool may_comment = !stream->is_inside_event && room >= strlen(EVENT_EMPTY_COMMENT);
    if (may_comment && poll(&events, 1, EVENT_SILENCE_MAX / MSEC) <= 0) {
        memcpy(out, EVENT_EMPTY_COMMENT, sizeof EVENT_EMPTY_COMMENT - 1);
        return sizeof EVENT_EMPTY_COMMENT - 1;
    }
    ssize_t n = read(stream->events, out, room);
    if (n < 0)
        return -errno;
    stream->is_inside_event = n > 0 && out[n - 1] != '\n';
    return n;
}
