#include "sandbox-create.h"

#include "create-order.h"
#include "failure.h"
#include "lifecycle.h"
#include "members.h"
#include "rights.h"
#include "route.h"
#include "sandbox-info.h"
#include "service-sandboxes.h"

#define CLONES_MAX 100

/* Nobody would learn the id of a sandbox whose request fails after it has started. */
static void discard(Request *request, const char *id) {
    auto_json json_t *description = NULL;

    (void)sandbox_stop(request, id, &description, &(Error){0});
}

static int describe_access(Call *call, const char *id, json_t **ret, Error *error) {
    auto_record SandboxRecord sandbox = {0};

    int r = sandbox_record_load(&call->request, id, &sandbox, error);
    if (r < 0)
        return r;
    return sandbox_describe_access(call, &sandbox, ret, error);
}

/* Gives an object with the member id. It is stored for retries, so it holds no token. */
static int start(Call *call, const json_t *body, json_t **ret_answer, Error *error) {
    auto_json json_t *order = json_object(), *record = json_object(), *description = NULL;
    bool is_newer_route = text_after(call->route->path, "/v2/") != NULL;
    Request *request = &call->request;

    int r =
        create_order_read(call, body, is_newer_route ? TIMEOUT_DEFAULT_SECONDS : TIMEOUT_OLD_DEFAULT_SECONDS,
                          order, record, error);
    if (r < 0)
        return r;
    r = sandbox_create(request, order, &description, error);
    if (r < 0)
        return r;

    const char *id = json_get_text(description, "id", "");
    json_object_set_new(record, "machine", sandbox_describe_machine(description));
    r = record_write(request->service, id, record, error);
    if (r < 0) {
        discard(request, id);
        return r;
    }
    return description_return(json_pack("{s:s}", "id", id), ret_answer, error);
}

static int start_once(Call *call, const json_t *body, json_t **ret_answer, Error *error) {
    const char *key = call_header(call, "Idempotency-Key");

    if (!key)
        return start(call, body, ret_answer, error);
    auto_json json_t *content = json_pack("[s,O]", "e2b.create", body);
    int r = idempotency_begin(&call->request, key, content, ret_answer, error);
    if (r != 0)
        return MIN(r, 0);
    r = start(call, body, ret_answer, error);
    idempotency_end(&call->request, r < 0 ? NULL : *ret_answer);
    return r;
}

int handle_create(Call *call, Error *error) {
    auto_json json_t *body = NULL, *answer = NULL;
    json_t *reply = NULL;

    int r = call_read_json(call, &body, error);
    if (r < 0)
        return r;
    r = start_once(call, body, &answer, error);
    if (r < 0)
        return r;

    const char *id = json_get_text(answer, "id", "");
    r = describe_access(call, id, &reply, error);
    if (r >= 0)
        r = call_reply_json(call, 201, reply, error);
    if (r < 0 && !call_header(call, "Idempotency-Key"))
        discard(&call->request, id);
    return r;
}

static int finish_clone(Call *call, const char *id, uint64_t timeout, json_t **ret, Error *error) {
    auto_json json_t *record = json_deep_copy(call->sandbox.stored);

    json_object_set_new(record, "timeout_seconds", json_integer((json_int_t)timeout));
    if (!json_get_flag(call->request.caller.rights, "public_ports"))
        json_object_del(record, "public_ports");
    int r = record_write(call->request.service, id, record, error);
    if (r < 0)
        return r;
    r = lifecycle_set_timeout(&call->request, id, MAX(timeout, 1), error);
    if (r < 0)
        return r;
    return describe_access(call, id, ret, error);
}

/* Returns NULL if memory ran out. */
static json_t *result_of_clone(Call *call, const char *id, uint64_t timeout) {
    json_t *sandbox = NULL;
    Error error = {0};

    int r = finish_clone(call, id, timeout, &sandbox, &error);
    if (r >= 0)
        return json_pack("{s:o}", "sandbox", sandbox);
    Failure failure = failure_explain(call, r, &error);
    discard(&call->request, id);
    return json_pack("{s:{s:i,s:o}}", "error", "code", (int)failure.status, "message",
                     json_lossy(error.message, strlen(error.message)));
}

int handle_fork(Call *call, Error *error) {
    auto_json json_t *body = NULL, *clones = NULL, *results = json_array();
    uint64_t timeout = TIMEOUT_OLD_DEFAULT_SECONDS;
    ForkOptions options = {.count = 1};
    const json_t *clone;
    size_t i;

    int r = call_read_json(call, &body, error);
    if (r < 0)
        return r;
    r = member_count(body, "count", 1, CLONES_MAX, &options.count, error);
    if (r < 0)
        return r;
    uint64_t longest = MIN(rights_ceiling(&call->request, KEY_TTL) / SECOND, TIMEOUT_MAX_SECONDS);
    r = member_count(body, "timeout", 0, longest, &timeout, error);
    if (r < 0)
        return r;
    r = lifecycle_load(call, error);
    if (r < 0)
        return r;
    r = sandbox_fork(&call->request, call->sandbox.id, &options, &clones, error);
    if (r < 0)
        return r;

    json_array_foreach (json_object_get(clones, "data"), i, clone)
        if (json_array_append_new(results, result_of_clone(call, json_get_text(clone, "id", ""), timeout)) <
            0)
            return error_oom(error);
    return call_reply_json(call, 201, TAKE(results), error);
}
