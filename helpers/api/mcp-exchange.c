/* The answering of one POST to /mcp. */
#include "mcp-exchange.h"

#include <fcntl.h>

#include "mcp-cancel.h"
#include "process.h"
#include "server-events.h"

/* A request counts once against its key's connections, so the calls of a batch take turns. */
#define CALLS_AT_ONCE 1

struct McpExchange {
    McpTenancy tenancy;
    char *alias;
    McpToolbox tools;
    McpToolbox wrapped_tools; /* The same tools, called through call_tool(). */
    void (*after_call)(const char *tool, const json_t *result, void *userdata);
    void *userdata;
    bool has_session;
    McpServer *server;

    /* One for each of `ids`, which are the requests that another connection may cancel. */
    int cancel_listeners[MCP_BATCH_MAX];
    json_t *ids;

    json_t *messages; /* For the client, oldest first. */
    Buffer pending;   /* What is left of the events that are being sent. */
};

static json_t *call_tool(const McpCall *call, void *userdata) {
    const McpExchange *exchange = userdata;

    /* For lib/service, the caller has gone away when the call is cancelled. */
    int hangup = fcntl(call->channel, F_DUPFD_CLOEXEC, 0);
    if (hangup < 0)
        return NULL;
    service_set_hangup(exchange->tenancy.request->service, hangup);

    json_t *result = exchange->tools.call(call, exchange->tools.userdata);
    exchange->after_call(call->tool, result, exchange->userdata);
    return result;
}

/* Sends the message's cancellation on, or listens for one of its own. */
static int connect_to_session(McpExchange *exchange, const char *session, const json_t *value) {
    auto_fault McpFault fault = {0};
    McpMessage message;

    if (mcp_message_read(value, &message, &fault) < 0)
        return 0;
    const json_t *cancelled = mcp_cancelled_id(&message);
    if (cancelled)
        mcp_cancel_send(session, cancelled);
    if (message.kind != MCP_REQUEST || !str_equal(message.method, "tools/call"))
        return 0;

    auto_close int listener = mcp_cancel_listen(session, message.id);
    /* The client has used the id twice. A cancellation then reaches the earlier call. */
    if (listener == -EADDRINUSE)
        return 0;
    if (listener < 0)
        return listener;
    if (json_array_append(exchange->ids, message.id) < 0)
        return -ENOMEM;
    exchange->cancel_listeners[json_array_size(exchange->ids) - 1] = take_fd(&listener);
    return 0;
}

static int connect_all_to_session(McpExchange *exchange, const char *session, const json_t *message) {
    if (!json_is_array(message))
        return connect_to_session(exchange, session, message);

    for (size_t i = 0; i < MIN(json_array_size(message), MCP_BATCH_MAX); i++) {
        int r = connect_to_session(exchange, session, json_array_get(message, i));
        if (r < 0)
            return r;
    }
    return 0;
}

static int open_tools(McpExchange *exchange, const McpTenancy *tenancy, Error *error) {
    exchange->alias = strdup(tenancy->alias);
    if (!exchange->alias)
        return error_oom(error);
    exchange->tenancy = *tenancy;
    exchange->tenancy.alias = exchange->alias;
    json_incref(exchange->tenancy.order);

    int r = mcp_api_open(&exchange->tenancy, &exchange->tools, error);
    if (r < 0)
        return r;
    exchange->wrapped_tools = exchange->tools;
    exchange->wrapped_tools.call = call_tool;
    exchange->wrapped_tools.userdata = exchange;
    return 0;
}

int mcp_exchange_new(const McpTenancy *tenancy, const McpOrigin *origin, json_t *message, McpExchange **ret,
                     Error *error) {
    ON_EXIT(mcp_exchange_free) McpExchange *exchange = calloc(1, sizeof *exchange);

    if (!exchange)
        return error_oom(error);
    exchange->after_call = origin->after_call;
    exchange->userdata = origin->userdata;
    exchange->has_session = origin->session != NULL;
    int r = open_tools(exchange, tenancy, error);
    if (r < 0)
        return r;
    exchange->ids = json_array();
    exchange->messages = json_array();
    exchange->server = mcp_server_new(&exchange->wrapped_tools, CALLS_AT_ONCE, origin->negotiated);
    if (!exchange->ids || !exchange->messages || !exchange->server)
        return error_oom(error);

    if (origin->session) {
        r = connect_all_to_session(exchange, origin->session, message);
        if (r < 0)
            return error_system(error, r, "cannot listen for the call's cancellation");
    }
    if (mcp_server_receive(exchange->server, message) < 0)
        return error_oom(error);
    *ret = TAKE(exchange);
    return 0;
}

/* Returns -EPIPE if the client has cancelled by hanging up. */
static int run_calls(McpExchange *exchange, usec_t deadline) {
    size_t listener_count = json_array_size(exchange->ids);
    struct pollfd fds[MCP_BATCH_MAX + 1];

    for (size_t i = 0; i < listener_count; i++)
        fds[i] = (struct pollfd){.fd = exchange->cancel_listeners[i], .events = POLLIN};
    int hangup = exchange->has_session ? -1 : exchange->tenancy.request->service->hangup;
    fds[listener_count] = (struct pollfd){.fd = hangup, .events = POLLIN};

    /* A call forks, and a connection to a database does not survive that. */
    service_close_databases(exchange->tenancy.request->service);
    int r = mcp_server_wait(exchange->server, fds, listener_count + 1, deadline);
    if (r < 0)
        return r;
    if (fds[listener_count].revents)
        return -EPIPE;
    for (size_t i = 0; r >= 0 && i < listener_count; i++)
        if (fds[i].revents && mcp_cancel_receive(fds[i].fd))
            r = mcp_server_cancel(exchange->server, json_array_get(exchange->ids, i));
    return r;
}

static int collect_messages(McpExchange *exchange) {
    for (json_t *message; (message = mcp_server_next(exchange->server));)
        if (json_array_append_new(exchange->messages, message) < 0)
            return -ENOMEM;
    return 0;
}

/* Returns when there is a message, nothing more is to come, or the timeout has passed. */
static int wait_for_messages(McpExchange *exchange, usec_t timeout) {
    usec_t deadline = usec_add(now(CLOCK_MONOTONIC), timeout);

    for (;;) {
        int r = collect_messages(exchange);
        if (r < 0)
            return r;
        bool has_news = json_array_size(exchange->messages) > 0 || !mcp_server_is_busy(exchange->server);
        if (has_news || now(CLOCK_MONOTONIC) >= deadline)
            return 0;
        r = run_calls(exchange, deadline);
        if (r < 0)
            return r;
    }
}

static bool is_notification(const json_t *message) {
    return json_object_get(message, "method") != NULL;
}

int mcp_exchange_wait(McpExchange *exchange, usec_t timeout, json_t **ret) {
    int r = wait_for_messages(exchange, timeout);
    if (r < 0)
        return r;
    if (mcp_server_is_busy(exchange->server) || json_array_size(exchange->messages) != 1)
        return 0;

    json_t *message = json_array_get(exchange->messages, 0);
    if (!is_notification(message))
        *ret = json_incref(message);
    return 0;
}

int mcp_exchange_wait_for_response(McpExchange *exchange, json_t **ret) {
    do {
        json_array_clear(exchange->messages);
        int r = wait_for_messages(exchange, FOREVER);
        if (r < 0)
            return r;
    } while (mcp_server_is_busy(exchange->server));

    for (size_t i = 0; i < json_array_size(exchange->messages); i++) {
        json_t *message = json_array_get(exchange->messages, i);
        if (!is_notification(message)) {
            *ret = json_incref(message);
            break;
        }
    }
    return 0;
}

static int add_event(Buffer *buffer, const json_t *message) {
    int r = events_add_text(buffer, "event: message\ndata: ");
    if (r < 0)
        return r;
    r = mcp_append_line(buffer, message);
    if (r < 0)
        return r;
    return events_add_text(buffer, "\n");
}

static int refill(McpExchange *exchange) {
    int r = wait_for_messages(exchange, EVENT_SILENCE_MAX);
    if (r < 0)
        return r;
    if (json_array_size(exchange->messages) == 0 && mcp_server_is_busy(exchange->server))
        return events_add_text(&exchange->pending, EVENT_EMPTY_COMMENT);

    for (size_t i = 0; r >= 0 && i < json_array_size(exchange->messages); i++)
        r = add_event(&exchange->pending, json_array_get(exchange->messages, i));
    json_array_clear(exchange->messages);
    return r;
}

ssize_t mcp_exchange_read(McpExchange *exchange, char *out, size_t room) {
    Buffer *pending = &exchange->pending;

    if (buffer_size(pending) == 0) {
        int r = refill(exchange);
        if (r < 0)
            return r;
    }
    return events_take(pending, out, room);
}

void mcp_exchange_free(McpExchange **pointer) {
    McpExchange *exchange = TAKE(*pointer);
    auto_json json_t *unheard = NULL;

    if (!exchange)
        return;
    /* Within a session, a lost connection is no cancellation, so the calls run to their end. */
    if (exchange->has_session && exchange->server)
        (void)mcp_exchange_wait_for_response(exchange, &unheard);
    mcp_server_free(&exchange->server);

    /* Closing a listener closes the connections that wait in it, which a stranger can make block. */
    process_guard_begin();
    for (size_t i = 0; i < json_array_size(exchange->ids); i++)
        close(exchange->cancel_listeners[i]);
    process_guard_end();

    json_decref(exchange->ids);
    json_decref(exchange->messages);
    buffer_done(&exchange->pending);
    json_decref(exchange->tools.tools);
    json_decref(exchange->tenancy.order);
    free(exchange->alias);
    free(exchange);
}
