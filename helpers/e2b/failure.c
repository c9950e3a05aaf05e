/* E2B's SDKs choose an exception by the status, by Connect's code, and in one case by the message. */
#include "failure.h"

#include "error-class.h"
#include "route.h"
#include "wording.h"

/* These reasons have another status than in sbx's own API. */
static const struct {
    const char *reason;
    unsigned status;
    const char *connect_code;
} exceptions[] = {
    {"disk_full", 507, "resource_exhausted"},
    {"file_exists", 409, "already_exists"},
    {"idempotency_mismatch", 409, "invalid_argument"},
    {"is_a_folder", 400, "invalid_argument"},
    {"link_loop", 400, "invalid_argument"},
    {"not_a_folder", 400, "invalid_argument"},
    {"over_limit", 400, "invalid_argument"},
    {"special_file", 400, "invalid_argument"},
    {"timeout", 504, "deadline_exceeded"},
    {"unimplemented", 501, "unimplemented"},
    {"unknown_user", 401, "unauthenticated"},
};

static const struct {
    unsigned status;
    const char *code;
} connect_codes[] = {
    {400, "invalid_argument"},   {401, "unauthenticated"},  {403, "permission_denied"},
    {404, "not_found"},          {405, "unimplemented"},    {409, "failed_precondition"},
    {413, "resource_exhausted"}, {422, "invalid_argument"}, {429, "resource_exhausted"},
    {503, "unavailable"},
};

/* lib/service names the members of sbx's own API. */
static const char *const member_names[][2] = {
    {"allow", "network.allowOut"},
    {"deny", "network.denyOut"},
    {"env", "envVars"},
    {"image", "templateID"},
    {"memory_mib", "memoryMB"},
    {"sleep_ttl_seconds", "pausedRetentionSeconds"},
    {"snapshot", "templateID"},
    {"timeout_seconds", "timeout"},
    {"ttl_seconds", "timeout"},
    {"vcpus", "cpuCount"},
};

static Plane plane_of(const Call *call) {
    return call->route ? call->route->plane : PLANE_CONTROL;
}

static Failure classify(const Error *error) {
    ErrorClass class = error_classify(error);

    for (size_t i = 0; i < COUNT_OF(exceptions); i++)
        if (has_reason(error, exceptions[i].reason))
            return (Failure){exceptions[i].status, exceptions[i].connect_code};
    for (size_t i = 0; i < COUNT_OF(connect_codes); i++)
        if (connect_codes[i].status == class.status)
            return (Failure){class.status, connect_codes[i].code, class.may_retry};
    return (Failure){class.status, "internal"};
}

static void name_member(const char *member, Error *error) {
    if (!member[0])
        return;
    for (size_t i = 0; i < COUNT_OF(member_names); i++)
        if (str_equal(member, member_names[i][0])) {
            member = member_names[i][1];
            break;
        }
    error_prefix(error, 0, "%s", member);
}

static Failure explain_absence(const Call *call, Error *error) {
    bool is_paused = has_reason(error, "sandbox_paused");

    if (is_paused)
        refuse(error, "sandbox_paused", "it is paused, and a connect resumes it");
    else if (has_reason(error, "no_sandbox"))
        refuse(error, "no_sandbox", "it has ended, or never existed");

    /* The SDKs look for these words to tell a sandbox that is gone from one that is out of reach. */
    error_prefix(error, 0, "The sandbox was not found%s", is_paused ? " running" : "");
    if (plane_of(call) != PLANE_CONTROL)
        return (Failure){502, "unavailable"};
    return (Failure){404, "not_found"};
}

Failure failure_explain(Call *call, int result, Error *error) {
    request_conclude(&call->request, result, error);
    wording_reword_error(error);
    if (has_reason(error, "sandbox_ended") || has_reason(error, "sandbox_paused") ||
        has_reason(error, "no_sandbox"))
        return explain_absence(call, error);
    name_member(call->request.blame.text, error);
    return classify(error);
}

int failure_reply(Call *call, const Failure *failure, const Error *error) {
    bool is_connect = plane_of(call) == PLANE_CONNECT;
    const char *reason = plane_of(call) == PLANE_CONTROL ? error->reason : NULL;
    Error own_error = {0};

    /* The handler's headers were meant for its own reply. */
    buffer_done(&call->reply_headers);
    int r = call_add_header(call, "Should-Retry", failure->may_retry ? "true" : "false", &own_error);
    if (r >= 0 && failure->may_retry)
        r = call_add_header(call, "Retry-After", "1", &own_error);
    if (r < 0)
        return r;

    json_t *code = is_connect ? json_string(failure->connect_code) : json_integer(failure->status);
    json_t *body = json_pack("{s:o,s:o,s:s*}", "code", code, "message",
                             json_lossy(error->message, strlen(error->message)), "error_code", reason);
    return call_reply_json(call, failure->status, body, &own_error);
}
