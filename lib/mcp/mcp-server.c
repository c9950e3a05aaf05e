/* A server of the Model Context Protocol, apart from its transport. This file keeps the calls of tools that
 * have not finished, and mcp-methods.c answers the other requests. */
#include "mcp-server.h"

#include "format.h"
#include "mcp-methods.h"
#include "mcp-process.h"
#include "mcp-version.h"

typedef enum CallState {
    CALL_WAITING, /* for its turn to run */
    CALL_RUNNING,
    CALL_ENDING, /* It has been answered or cancelled, and its process has still to be reaped. */
} CallState;

typedef struct ToolCall {
    CallState state;
    json_t *value; /* It holds what `request` points to. */
    McpMessage request;
    json_t *batch; /* The array that collects the responses of the request's batch, or NULL. */
    McpProcess process;

    usec_t deadline; /* For the next report of progress, or for killing a call that is ending. */
    json_int_t reports;
} ToolCall;

struct McpServer {
    const McpToolbox *toolbox;
    unsigned calls_at_once;
    const char *negotiated;
    json_t *outbox;
    json_t *open_batch; /* The responses of the batch that is being received. */

    ToolCall calls[MCP_CALLS_MAX]; /* Oldest first. */
    size_t call_count;
};

static const ToolCall *calls_end(const McpServer *server) {
    return server->calls + server->call_count;
}

McpServer *mcp_server_new(const McpToolbox *toolbox, unsigned calls_at_once, const char *negotiated) {
    auto_free McpServer *server = malloc(sizeof *server);
    if (!server)
        return NULL;

    *server = (McpServer){
        .toolbox = toolbox,
        .calls_at_once = calls_at_once,
        .negotiated = negotiated,
        .outbox = json_array(),
    };
    if (!server->outbox)
        return NULL;
    return TAKE(server);
}

int mcp_server_send(McpServer *server, json_t *message) {
    if (json_array_append_new(server->outbox, message) < 0)
        return -ENOMEM;
    return 0;
}

json_t *mcp_server_next(McpServer *server) {
    json_t *message = json_incref(json_array_get(server->outbox, 0));

    (void)json_array_remove(server->outbox, 0);
    return message;
}

bool mcp_server_is_busy(const McpServer *server) {
    for (const ToolCall *call = server->calls; call < calls_end(server); call++)
        if (call->state != CALL_ENDING)
            return true;
    return false;
}

/* Takes ownership of the response. */
static int send_response(McpServer *server, json_t *batch, json_t *response) {
    if (!batch)
        return mcp_server_send(server, response);
    if (json_array_append_new(batch, response) < 0)
        return -ENOMEM;
    return 0;
}

static int send_batch_if_complete(McpServer *server, json_t *batch) {
    if (json_array_size(batch) == 0 || batch == server->open_batch)
        return 0;
    for (ToolCall *call = server->calls; call < calls_end(server); call++)
        if (call->batch == batch)
            return 0;
    return mcp_server_send(server, json_incref(batch));
}

/* Nothing is sent for the call after this. */
static int end_call(McpServer *server, ToolCall *call) {
    auto_json json_t *batch = TAKE(call->batch);

    mcp_process_cancel(&call->process);
    call->state = CALL_ENDING;
    call->deadline = now(CLOCK_MONOTONIC) + MCP_CANCEL_TIMEOUT;
    return send_batch_if_complete(server, batch);
}

/* Takes ownership of the response. */
static int finish_call(McpServer *server, ToolCall *call, json_t *response) {
    int r = send_response(server, call->batch, response);
    if (r < 0)
        return r;
    return end_call(server, call);
}

static ToolCall *find_call(McpServer *server, const json_t *id) {
    for (ToolCall *call = server->calls; call < calls_end(server); call++)
        if (call->state != CALL_ENDING && json_equal(call->request.id, id))
            return call;
    return NULL;
}

int mcp_server_cancel(McpServer *server, const json_t *id) {
    ToolCall *call = find_call(server, id);

    if (!call)
        return 0;
    return end_call(server, call);
}

static json_t *progress_token(const McpMessage *request) {
    json_t *token = mcp_message_meta(request, "progressToken");

    return mcp_is_id(token) ? token : NULL;
}

static int add_call(McpServer *server, json_t *value, const McpMessage *request, McpFault *fault) {
    int r = mcp_check_tool_call(server->toolbox, request, fault);
    if (r < 0)
        return r;
    if (server->call_count == MCP_CALLS_MAX)
        return mcp_refuse(fault, MCP_INTERNAL_ERROR,
                          "%d calls have not finished, which is the limit; wait for one of them",
                          MCP_CALLS_MAX);

    server->calls[server->call_count++] = (ToolCall){
        .value = json_incref(value),
        .request = *request,
        .batch = json_incref(server->open_batch),
        .process = MCP_PROCESS_NONE,
        .deadline = progress_token(request) ? now(CLOCK_MONOTONIC) + MCP_PROGRESS_INTERVAL : FOREVER,
    };
    return 0;
}

/* A refusal is -EBADMSG. */
static int serve_request(McpServer *server, json_t *value, const McpMessage *request, McpFault *fault) {
    bool is_handshake = str_equal(request->method, "initialize");
    auto_json json_t *result = NULL;

    if (server->open_batch && (is_handshake || mcp_is_stateless(request)))
        return mcp_refuse(fault, MCP_INVALID_REQUEST, "this request must not be part of a batch");
    int r = mcp_check_request(request, server->negotiated, fault);
    if (r < 0)
        return r;
    if (find_call(server, request->id))
        return mcp_refuse(fault, MCP_INVALID_REQUEST, "a request with this id has not been answered yet");
    if (str_equal(request->method, "tools/call"))
        return add_call(server, value, request, fault);

    r = mcp_answer(server->toolbox, request, &result, fault);
    if (r < 0)
        return r;
    if (is_handshake)
        server->negotiated = mcp_find_handshake_version(json_get_text(result, "protocolVersion", ""));
    if (str_equal(request->method, "subscriptions/listen")) {
        r = mcp_server_send(server, mcp_acknowledge_subscription(request));
        if (r < 0)
            return r;
    }
    return send_response(server, server->open_batch, mcp_respond(request, TAKE(result)));
}

static int receive_message(McpServer *server, json_t *value) {
    auto_fault McpFault fault = {0};
    McpMessage message;

    int r = mcp_message_read(value, &message, &fault);
    if (r >= 0 && message.kind == MCP_REQUEST)
        r = serve_request(server, value, &message, &fault);
    if (r == -EBADMSG)
        return send_response(server, server->open_batch, mcp_error(message.id, &fault));
    if (r < 0)
        return r;
    return mcp_server_cancel(server, mcp_cancelled_id(&message));
}

static int receive_batch(McpServer *server, const json_t *batch) {
    auto_fault McpFault fault = {0};

    if (mcp_check_batch(batch, server->negotiated, &fault) < 0)
        return mcp_server_send(server, mcp_error(NULL, &fault));
    auto_json json_t *responses = json_array();
    if (!responses)
        return -ENOMEM;

    int r = 0;
    server->open_batch = responses;
    for (size_t i = 0; r >= 0 && i < json_array_size(batch); i++)
        r = receive_message(server, json_array_get(batch, i));
    server->open_batch = NULL;
    if (r < 0)
        return r;
    return send_batch_if_complete(server, responses);
}

int mcp_server_receive(McpServer *server, json_t *value) {
    if (json_is_array(value))
        return receive_batch(server, value);
    return receive_message(server, value);
}

static int start_process(const McpServer *server, ToolCall *call) {
    json_t *given = json_object_get(call->request.params, "arguments");
    int channels[MCP_CALLS_MAX];
    size_t channel_count = 0;

    auto_json json_t *arguments = json_is_object(given) ? json_incref(given) : json_object();
    if (!arguments)
        return -ENOMEM;
    for (const ToolCall *other = server->calls; other < calls_end(server); other++)
        if (other->process.channel >= 0)
            channels[channel_count++] = other->process.channel;
    McpJob job = {
        .toolbox = server->toolbox,
        .tool = json_get_text(call->request.params, "name", ""),
        .arguments = arguments,
        .other_channels = channels,
        .other_count = channel_count,
    };
    return mcp_process_start(&call->process, &job);
}

static int start_call(McpServer *server, ToolCall *call) {
    auto_fault McpFault fault = {0};

    int r = start_process(server, call);
    if (r < 0) {
        mcp_refuse(&fault, MCP_INTERNAL_ERROR, "cannot start a process for the call: %s", strerror(-r));
        return finish_call(server, call, mcp_error(call->request.id, &fault));
    }
    call->state = CALL_RUNNING;
    return 0;
}

static int start_waiting_calls(McpServer *server) {
    unsigned running = 0;

    /* Calls start in order, so all that run come before the first that waits. */
    for (ToolCall *call = server->calls; call < calls_end(server); call++) {
        if (call->state == CALL_WAITING && running < server->calls_at_once) {
            int r = start_call(server, call);
            if (r < 0)
                return r;
        }
        running += call->state == CALL_RUNNING;
    }
    return 0;
}

static int report_progress(McpServer *server, ToolCall *call) {
    const char *text = call->process.progress;

    call->reports++;
    call->deadline = now(CLOCK_MONOTONIC) + MCP_PROGRESS_INTERVAL;
    json_t *params = json_pack("{s:O,s:I,s:s*}", "progressToken", progress_token(&call->request), "progress",
                               call->reports, "message", text[0] ? text : NULL);
    return mcp_server_send(server, mcp_notification("notifications/progress", params));
}

static int answer_call(McpServer *server, ToolCall *call) {
    auto_fault McpFault fault = {0};

    if (call->process.result)
        return finish_call(server, call, mcp_respond(&call->request, TAKE(call->process.result)));
    mcp_refuse(&fault, MCP_INTERNAL_ERROR,
               "the call's process on the host ended without a result, or with one of more than %s",
               format_size(MCP_MESSAGE_MAX).text);
    return finish_call(server, call, mcp_error(call->request.id, &fault));
}

static int advance_call(McpServer *server, ToolCall *call, bool has_input, bool has_exited) {
    McpProcess *process = &call->process;
    bool is_due = now(CLOCK_MONOTONIC) >= call->deadline;

    if (call->state == CALL_ENDING) {
        if (has_exited || is_due)
            mcp_process_done(process);
        return 0;
    }
    if (has_input || has_exited) {
        mcp_process_read(process);
        if (has_exited || process->channel < 0)
            return answer_call(server, call);
    }
    return is_due ? report_progress(server, call) : 0;
}

static void call_done(ToolCall *call) {
    mcp_process_done(&call->process);
    json_decref(call->value);
    json_decref(call->batch);
}

static void remove_ended_calls(McpServer *server) {
    size_t kept = 0;

    for (ToolCall *call = server->calls; call < calls_end(server); call++) {
        if (call->state == CALL_ENDING && call->process.pidfd < 0)
            call_done(call);
        else
            server->calls[kept++] = *call;
    }
    server->call_count = kept;
}

static int poll_until(struct pollfd *fds, size_t count, usec_t deadline) {
    usec_t current = now(CLOCK_MONOTONIC);
    usec_t left = deadline > current ? MIN(deadline - current, HOUR) : 0;

    if (poll(fds, count, (int)((left + MSEC - 1) / MSEC)) < 0 && errno != EINTR)
        return -errno;
    return 0;
}

int mcp_server_wait(McpServer *server, struct pollfd *fds, size_t count, usec_t deadline) {
    struct pollfd all[2 * MCP_CALLS_MAX + MCP_TRANSPORT_FDS_MAX];
    size_t used = 0;

    assert(count <= MCP_TRANSPORT_FDS_MAX);
    size_t queued = json_array_size(server->outbox);
    int r = start_waiting_calls(server);
    if (r < 0)
        return r;
    /* A call that could not start has been answered, and the transport has to send that. */
    if (json_array_size(server->outbox) > queued)
        deadline = 0;

    for (ToolCall *call = server->calls; call < calls_end(server); call++) {
        all[used++] = (struct pollfd){.fd = call->process.channel, .events = POLLIN};
        all[used++] = (struct pollfd){.fd = call->process.pidfd, .events = POLLIN};
        deadline = MIN(deadline, call->deadline);
    }
    for (size_t i = 0; i < count; i++)
        all[used + i] = (struct pollfd){.fd = fds[i].fd, .events = fds[i].events};
    r = poll_until(all, used + count, deadline);
    if (r < 0)
        return r;
    for (size_t i = 0; i < count; i++)
        fds[i].revents = all[used + i].revents;

    for (size_t i = 0; 2 * i < used; i++) {
        r = advance_call(server, &server->calls[i], all[2 * i].revents != 0, all[2 * i + 1].revents != 0);
        if (r < 0)
            return r;
    }
    remove_ended_calls(server);
    return 0;
}

void mcp_server_free(McpServer **pointer) {
    McpServer *server = TAKE(*pointer);

    if (!server)
        return;
    for (ToolCall *call = server->calls; call < calls_end(server); call++)
        if (call->state != CALL_ENDING)
            (void)end_call(server, call);
    remove_ended_calls(server);
    for (int r = 0; r >= 0 && server->call_count > 0;)
        r = mcp_server_wait(server, NULL, 0, FOREVER);

    for (ToolCall *call = server->calls; call < calls_end(server); call++)
        call_done(call);
    json_decref(server->outbox);
    free(server);
}
