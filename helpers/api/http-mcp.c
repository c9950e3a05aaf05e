/* /mcp: the Model Context Protocol over Streamable HTTP.
 *
 * Nothing is stored about a live client. Its sandbox has an alias that follows from what every request
 * carries: the key, the URL, and the session's id if the client's version of the protocol has one. */
#include "http-mcp.h"

#include "mcp-headers.h"
#include "mcp-sessions.h"
#include "mcp-version.h"
#include "request-log.h"

#define SESSION_HEADER "Mcp-Session-Id"

/* The parameters of the URL that are members of a SandboxRequest. */
static const char *const order_members[] = {
    "image",  "snapshot",        "vcpus",       "memory_mib",   "disk_mib", "network", "allow",   "deny",
    "grants", "timeout_seconds", "ttl_seconds", "idle_seconds", "user",     "cwd",     "volumes",
};

typedef struct Client {
    McpTenancy tenancy;
    TextHash identity; /* It stands for the key, the session and the order. */
    char derived_alias[sizeof "mcp:" + sizeof(TextHash)];
} Client;

static void client_done(Client *client) {
    json_decref(TAKE(client->tenancy.order));
}

static json_t *order_from_url(const Route *route) {
    auto_json json_t *order = json_object();

    for (size_t i = 0; i < COUNT_OF(order_members); i++) {
        json_t *value = json_object_get(route->arguments, order_members[i]);
        if (value && json_object_set(order, order_members[i], value) < 0)
            return NULL;
    }
    return TAKE(order);
}

/* `session_id` may be NULL. */
static int identify_client(Call *call, const char *session_id, Client *client, Error *error) {
    const char *name = route_text(&call->route, "name");
    const char *label = route_text(&call->route, "session");

    if (name && label) {
        int r = refuse(error, "bad_request", "cannot be given together with name");
        return blame_member(&call->request.blame, "session", r);
    }
    client->tenancy = (McpTenancy){
        .request = &call->request,
        .alias = name ?: client->derived_alias,
        .order = order_from_url(&call->route),
        .is_kept = name != NULL,
    };

    /* A URL with other options leads to another sandbox, which has those options. An upgrade must not change
     * the form of this, or running clients would lose their sandboxes. */
    auto_json json_t *parts = json_pack("[s?,s?,O]", label, session_id, client->tenancy.order);
    auto_free char *text = json_dumps(parts, JSON_COMPACT | JSON_SORT_KEYS);
    if (!text)
        return error_oom(error);
    client->identity = hash_texts(call->request.caller.key, text);
    /* Other keys of the tenant can read an alias, so it is not the identity itself. */
    snprintf(client->derived_alias, sizeof client->derived_alias, "mcp:%s",
             hash_texts("alias", client->identity.text).text);
    return 0;
}

static McpHeaders headers_of(const Call *call) {
    return (McpHeaders){
        .version = route_text(&call->route, "MCP-Protocol-Version"),
        .method = route_text(&call->route, "Mcp-Method"),
        .name = route_text(&call->route, "Mcp-Name"),
    };
}

/* Takes ownership of the message. */
static int reply_with_message(Call *call, unsigned status, json_t *message, Error *error) {
    auto_json json_t *owned = message;

    reply_set_status(&call->reply, status);
    if (mcp_append_line(&call->reply.bytes, owned) < 0)
        return error_oom(error);
    return 0;
}

static bool accepts_streams(const Call *call) {
    const char *accepted = http_header(call->session->connection, "Accept") ?: "";

    return strcasestr(accepted, "text/event-stream") != NULL;
}

static int answer(Call *call, const McpMessage *message, McpExchange **exchange, Error *error) {
    json_t *response = NULL;
    int r;

    /* A stream begins only when it has to. After plain JSON clients keep their connection, and some limit the
     * size of an event. */
    if (accepts_streams(call))
        r = mcp_exchange_wait(*exchange, EVENT_SILENCE_MAX, &response);
    else
        r = mcp_exchange_wait_for_response(*exchange, &response);
    if (r == -EPIPE)
        return client_interrupted(error);
    if (r < 0)
        return error_system(error, r, "cannot run the call");

    if (response) {
        json_int_t code = json_integer_value(json_object_get(json_object_get(response, "error"), "code"));
        /* To a client that has a session, 404 would say that the session has ended. */
        bool is_missing = code == MCP_METHOD_NOT_FOUND && mcp_is_stateless(message);
        return reply_with_message(call, is_missing ? MHD_HTTP_NOT_FOUND : MHD_HTTP_OK, response, error);
    }
    if (message->kind == MCP_REQUEST && accepts_streams(call))
        reply_set_mcp(&call->reply, TAKE(*exchange));
    else
        reply_set_status(&call->reply, MHD_HTTP_ACCEPTED);
    return 0;
}

static void after_call(const char *tool, const json_t *result, void *call) {
    log_tool_call(call, tool, !result || json_get_flag(result, "isError"));
}

static bool begins_session(const McpMessage *message) {
    return message->method && str_equal(message->method, "initialize") && !mcp_is_stateless(message);
}

static int refuse_ended_session(Call *call, const McpMessage *message, Error *error) {
    auto_fault McpFault fault = {0};

    mcp_refuse(&fault, MCP_INVALID_REQUEST, "the session has ended; begin another with initialize");
    return reply_with_message(call, MHD_HTTP_NOT_FOUND, mcp_error(message->id, &fault), error);
}

static int begin_session(Call *call, Error *error) {
    int r = text_random(call->reply.mcp_session, sizeof call->reply.mcp_session);
    if (r < 0)
        return error_system(error, r, "cannot make an id for the session");
    return 0;
}

static int serve(Call *call, json_t *value, const McpMessage *message, Error *error) {
    const char *session_id = mcp_is_stateless(message) ? NULL : route_text(&call->route, SESSION_HEADER);
    McpHeaders headers = headers_of(call);
    ON_EXIT(client_done) Client client = {0};
    ON_EXIT(mcp_exchange_free) McpExchange *exchange = NULL;

    int r = identify_client(call, session_id, &client, error);
    if (r < 0)
        return r;
    if (begins_session(message)) {
        r = begin_session(call, error);
        if (r < 0)
            return r;
    } else if (session_id && mcp_session_has_ended(client.identity))
        return refuse_ended_session(call, message, error);

    McpOrigin origin = {
        .negotiated = mcp_headers_negotiated(&headers),
        .session = session_id ? client.identity.text : NULL,
        .after_call = after_call,
        .userdata = call,
    };
    r = mcp_exchange_new(&client.tenancy, &origin, value, &exchange, error);
    if (r < 0)
        return r;
    return answer(call, message, &exchange, error);
}

int handle_mcp_message(Call *call, Error *error) {
    const Buffer *text = &call->body.text;
    McpHeaders headers = headers_of(call);
    auto_fault McpFault fault = {0};
    auto_json json_t *value = NULL;
    McpMessage message;

    if (mcp_parse(buffer_data(text), buffer_size(text), &value, &fault) < 0) {
        json_t *refusal = mcp_error_for_text(buffer_data(text), buffer_size(text), &fault);
        return reply_with_message(call, MHD_HTTP_BAD_REQUEST, refusal, error);
    }
    if (mcp_headers_admit(&headers, value, &message, &fault) < 0)
        return reply_with_message(call, MHD_HTTP_BAD_REQUEST, mcp_error(message.id, &fault), error);
    return serve(call, value, &message, error);
}

int handle_mcp_end(Call *call, Error *error) {
    const char *session_id = route_text(&call->route, SESSION_HEADER);
    ON_EXIT(client_done) Client client = {0};

    int r = identify_client(call, session_id, &client, error);
    if (r < 0)
        return r;
    if (session_id)
        mcp_session_mark_ended(client.identity);
    if (!client.tenancy.is_kept) {
        r = mcp_api_end(&client.tenancy, error);
        if (r < 0)
            return r;
    }
    return reply_with_message(call, MHD_HTTP_OK, json_object(), error);
}
