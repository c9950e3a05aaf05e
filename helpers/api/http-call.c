/* The stages of one HTTP request, from its headers to its record in the journal. */
#include "http-call.h"

#include "http-files.h"
#include "http-handlers.h"
#include "mcp-headers.h"
#include "prometheus.h"
#include "request-log.h"
#include "route-access.h"

static void call_free(Call *call) {
    reply_done(&call->reply);
    body_done(&call->body);
    request_done(&call->request);
    route_done(&call->route);
    free(call);
}

Call *call_new(Session *session) {
    Call *call = malloc(sizeof *call);
    if (!call)
        return NULL;

    *call = (Call){.session = session, .body = BODY_NONE, .reply = REPLY_NONE};
    if (request_init(&call->request, &session->service) < 0) {
        call_free(call);
        return NULL;
    }
    return call;
}

static int check_origin(Call *call) {
    struct MHD_Connection *connection = call->session->connection;

    if (!handler_find(call->route.operation)->speaks_mcp)
        return 0;
    if (mcp_origin_is_allowed(http_header(connection, "Origin"), http_header(connection, "Host")))
        return 0;
    return refuse(&call->error, "not_allowed", "/mcp does not serve web pages; leave out the header Origin");
}

/* A bad parameter in the path is reported only to a caller who may use the operation. */
static int route_and_authenticate(Call *call, const char *method, const char *path,
                                  const char *authorization) {
    Error routing_error = {0};
    Blame routing_blame = {0};

    int routed = contract_route(method, path, &call->route, &routing_blame, &routing_error);
    if (call->route.operation) {
        int r = check_origin(call);
        if (r < 0)
            return r;
        r = access_check(call->session, call->route.operation->access, authorization, &call->request.caller,
                         &call->error);
        if (r < 0)
            return r;
    }
    if (routed < 0) {
        call->error = routing_error;
        return blame_member(&call->request.blame, routing_blame.text, routed);
    }
    return 0;
}

static int check_settings(Call *call) {
    const Operation *operation = call->route.operation;
    const Service *service = &call->session->service;

    /* Root must be able to revoke a key while sbx.conf has a mistake. */
    if (operation->access == ACCESS_ROOT)
        return 0;
    int r = service_check_settings(service, &call->error);
    if (r < 0)
        return r;
    /* lib/service checks this too, but the limit on the body needs TaskMaxFiles= before that. */
    if (handler_find(operation)->takes_task_files)
        return service_check_task_settings(service, &call->error);
    return 0;
}

static enum MHD_Result on_argument(void *userdata, enum MHD_ValueKind kind, const char *name,
                                   size_t name_size, const char *value, size_t size) {
    const char *place = kind == MHD_HEADER_KIND ? "header" : "query";
    Call *call = userdata;

    /* The value is NULL for a query such as "?name". */
    int r = route_take_argument(&call->route, place, name, value ?: "", value ? size : 0,
                                &call->request.blame, &call->error);
    return r < 0 ? MHD_NO : MHD_YES;
}

static int take_arguments(Call *call, struct MHD_Connection *connection) {
    MHD_get_connection_values_n(connection, MHD_HEADER_KIND | MHD_GET_ARGUMENT_KIND, on_argument, call);
    if (call_has_failed(call))
        return -EINVAL;
    return route_check_required(&call->route, &call->request.blame, &call->error);
}

static BodyLimit body_limit(const Call *call) {
    const Operation *operation = call->route.operation;
    const Service *service = &call->session->service;

    if (operation->takes_bytes) {
        uint64_t transfer = service_setting(service, KEY_API_MAX_TRANSFER);
        return (BodyLimit){BODY_BYTES, transfer, transfer};
    }
    /* A task's files are in base64, which takes four bytes for three. */
    if (handler_find(operation)->takes_task_files) {
        uint64_t files = service_setting(service, KEY_TASK_MAX_FILES);
        return (BodyLimit){BODY_TASK, JSON_BODY_MAX + files / 3 * 4, files};
    }
    if (operation->body_schema)
        return (BodyLimit){BODY_JSON, JSON_BODY_MAX, JSON_BODY_MAX};
    /* Some clients send {} with every POST. */
    return (BodyLimit){.kind = BODY_UNWANTED, .bytes = str_equal(operation->method, "POST") ? KIB : 0};
}

static int prepare_for_body(Call *call, struct MHD_Connection *connection) {
    uint64_t length = strtoull(http_header(connection, "Content-Length") ?: "0", NULL, 10);
    bool is_chunked = http_header(connection, "Transfer-Encoding") != NULL;
    BodyLimit limit = body_limit(call);

    int r = body_set_limit(&call->body, limit, length, &call->error);
    if (r < 0)
        return r;
    if (http_header(connection, "Content-Encoding"))
        return refuse(&call->error, "bad_request", "the body must have no Content-Encoding");

    bool may_be_large = limit.bytes > JSON_BODY_MAX && (is_chunked || length > JSON_BODY_MAX);
    if (may_be_large) {
        r = request_begin_transfer(&call->request, &call->error);
        if (r < 0)
            return r;
    }
    const Handler *handler = handler_find(call->route.operation);
    if (handler->begin_upload)
        return handler->begin_upload(call, &call->error);
    if (call->route.operation->takes_bytes)
        return body_use_file(&call->body, &call->error);
    return 0;
}

int call_admit(Call *call, struct MHD_Connection *connection, const char *method, const char *path) {
    if (call->session->is_exposed)
        return refuse(&call->error, "needs_tls",
                      "beyond the loopback, the API answers only over TLS; see sbx-api(8)");

    int r = route_and_authenticate(call, method, path, http_header(connection, "Authorization"));
    /* A key that was valid once must not hold a connection for requests that have none. */
    if (!call->request.caller.tenant[0])
        session_uncount(call->session);
    if (r < 0)
        return r;
    r = check_settings(call);
    if (r < 0)
        return r;
    r = take_arguments(call, connection);
    if (r < 0)
        return r;
    return prepare_for_body(call, connection);
}

void call_receive(Call *call, const void *data, size_t size) {
    if (call_has_failed(call)) {
        body_skip(&call->body, size);
        return;
    }

    int r = body_append(&call->body, data, size, &call->error);
    if (!call->body.upload)
        return;
    if (r >= 0)
        r = receive_upload(call, data, size, &call->error);
    /* The answer has to wait for the rest of the body, but the guest need not. */
    if (r < 0) {
        upload_free(&call->body.upload);
        request_conclude(&call->request, r, &call->error);
    }
}

/* Runs the handler, or repeats the answer that an earlier try with the same key got. */
static int run_handler_once(Call *call, const char *key) {
    const Operation *operation = call->route.operation;
    json_t *answer = NULL;

    /* A hash of this is stored, so its form must stay the same for a retry across an upgrade. */
    auto_json json_t *content = json_pack("[s,O,O]", operation->id, call->route.arguments, call->body.json);
    int r = idempotency_begin(&call->request, key, content, &answer, &call->error);
    if (r < 0)
        return r;
    if (answer) {
        reply_set_replayed(&call->reply, answer);
        return 0;
    }

    r = handler_find(operation)->run(call, &call->error);
    idempotency_end(&call->request, r < 0 ? NULL : call->reply.json);
    return r;
}

static int parse_and_run(Call *call) {
    const Operation *operation = call->route.operation;

    if (!handler_find(operation)->speaks_mcp) {
        int r = body_finish(&call->body, operation, &call->request.blame, &call->error);
        if (r < 0)
            return r;
    }
    reply_set_status(&call->reply, operation->status);
    const char *key = route_text(&call->route, "Idempotency-Key");
    if (key)
        return run_handler_once(call, key);
    return handler_find(operation)->run(call, &call->error);
}

void call_serve(Call *call) {
    if (call_has_failed(call))
        return;
    int r = parse_and_run(call);
    request_conclude(&call->request, r, &call->error);
}

void call_end(Call *call) {
    usec_t duration = now(CLOCK_MONOTONIC) - call->request.began;

    /* A download that was cut has had the status 200, but the journal should say why it failed. */
    if (call->reply.download_error.message[0])
        call->error = call->reply.download_error;
    metrics_count(call->route.operation, call->reply.status, duration);
    log_call(call, duration);
    call_free(call);
}
