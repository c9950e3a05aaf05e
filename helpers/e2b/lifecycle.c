#include "lifecycle.h"

#include "access.h"
#include "client-update.h"
#include "client-wake.h"
#include "error-class.h"
#include "format.h"
#include "members.h"
#include "network-order.h"
#include "registry.h"
#include "rights.h"
#include "sandbox-info.h"
#include "service-sandboxes.h"
#include "service-update.h"
#include "session.h"
#include "slot.h"

/* A sandbox may pause itself between two steps of a connect. */
#define CONNECT_TRIES_MAX 3
/* A pause keeps what is left of the timeout, and that must last from a resume until the new one is set. */
#define LEFT_AT_PAUSE_MIN (30 * SECOND)
/* Time passes before lib/service checks a timeout against the ceiling again. */
#define CEILING_MARGIN (30 * SECOND)

int lifecycle_load(Call *call, Error *error) {
    char id[SANDBOX_ID_SIZE];

    int r = sandbox_id_from_e2b(call_argument(call, "sandbox"), id, error);
    if (r < 0)
        return r;
    return sandbox_record_load(&call->request, id, &call->sandbox, error);
}

static int load_with_body(Call *call, json_t **ret_body, Error *error) {
    int r = call_read_json(call, ret_body, error);
    if (r < 0)
        return r;
    return lifecycle_load(call, error);
}

static int update(Request *request, const char *id, const json_t *order, Error *error) {
    auto_json json_t *description = NULL;

    if (!order)
        return error_oom(error);
    return sandbox_update(request, id, order, &description, error);
}

static int check_ceiling(const Request *request, uint64_t seconds, Error *error) {
    usec_t ceiling = rights_ceiling(request, KEY_TTL);

    if (seconds * SECOND <= ceiling)
        return 0;
    return refuse(error, "over_limit", "timeout: is above this key's ceiling of %s",
                  format_time(ceiling).text);
}

/* The key's ceiling counts from the sandbox's start or last resume. Programs renew the longest timeout again
 * and again, so as at E2B, one that is within the ceiling is cut to what remains of it. */
static int fit_to_ceiling(Request *request, const char *id, uint64_t seconds, usec_t *ret, Error *error) {
    int r = check_ceiling(request, seconds, error);
    if (r < 0)
        return r;
    r = target_find_and_connect(request, id, error);
    if (r < 0)
        return r;

    usec_t end = rights_latest_start(request, 0), current = now(CLOCK_REALTIME);
    usec_t remains = end > current ? end - current : 0;
    usec_t margin = MIN(remains / 8, CEILING_MARGIN);
    *ret = MIN(seconds * SECOND, remains - margin);
    return 0;
}

int lifecycle_set_timeout(Request *request, const char *id, uint64_t seconds, Error *error) {
    usec_t timeout = 0;

    int r = fit_to_ceiling(request, id, seconds, &timeout, error);
    if (r < 0)
        return r;
    auto_json json_t *order = json_pack("{s:f}", "ttl_seconds", (double)timeout / SECOND);
    r = update(request, id, order, error);
    if (r < 0)
        return r;
    return record_change(request->service, id, json_pack("{s:n}", "end_usec"), error);
}

/* Gives a description of a sandbox that runs or is paused, and -ESHUTDOWN for any other. */
static int describe_existing(Request *request, const char *id, json_t **ret, Error *error) {
    auto_json json_t *description = NULL;

    int r = sandbox_get(request, id, &description, error);
    if (r < 0)
        return r;
    if (description_has_state(description, "ended"))
        return -ESHUTDOWN;
    *ret = TAKE(description);
    return 0;
}

static int resume(Request *request, const char *id, uint64_t timeout, Error *error) {
    auto_json json_t *description = NULL;

    int r = check_ceiling(request, timeout, error);
    if (r < 0)
        return r;
    r = sandbox_resume(request, id, &description, error);
    if (r < 0)
        return r;
    return lifecycle_set_timeout(request, id, MAX(timeout, 1), error);
}

/* lib/client would wake only a sandbox that has paused itself, and with its old timeout, however short. */
int lifecycle_resume_for_traffic(Request *request, const SandboxRecord *sandbox, Error *error) {
    const Connection *connection = &request->target.connection;
    Slot slot;

    if (!json_get_flag(sandbox->stored, "auto_resume") || slot_read(connection->name, &slot) >= 0)
        return 0;
    auto_close int pause = client_open_current_pause(connection, /* is_starting= */ false);
    if (pause < 0 || snapshot_is_disks_only(pause))
        return 0;

    uint64_t timeout = MAX(json_get_number(sandbox->stored, "timeout_seconds", 0), TIMEOUT_DEFAULT_SECONDS);
    usec_t ceiling = rights_ceiling(request, KEY_TTL);
    return resume(request, sandbox->id, MIN(timeout, ceiling / SECOND), error);
}

static int lengthen(Request *request, const char *id, const json_t *description, uint64_t timeout,
                    Error *error) {
    auto_json json_t *extended = NULL;
    const json_t *left = json_object_get(description, "ttl_left_seconds");
    usec_t fitted = 0;

    if (left && json_number_value(left) >= (double)timeout)
        return 0;
    int r = fit_to_ceiling(request, id, timeout, &fitted, error);
    if (r < 0)
        return r;
    return sandbox_extend(request, id, fitted, &extended, error);
}

/* Returns 1 if it has resumed the sandbox. */
static int try_to_connect(Call *call, uint64_t timeout, bool keeps_memory, Error *error) {
    Request *request = &call->request;
    auto_json json_t *description = NULL;

    int r = describe_existing(request, call->sandbox.id, &description, error);
    if (r < 0)
        return r;
    if (!description_has_state(description, "paused"))
        return lengthen(request, call->sandbox.id, description, timeout, error);

    if (!keeps_memory && !pause_is_disks_only(&request->target.connection))
        return refuse(error, "bad_request",
                      "memory: sbx cannot boot a sandbox that was paused with its memory");
    r = resume(request, call->sandbox.id, timeout, error);
    return r < 0 ? r : 1;
}

int handle_connect(Call *call, Error *error) {
    uint64_t timeout = TIMEOUT_DEFAULT_SECONDS;
    auto_json json_t *body = NULL;
    json_t *reply = NULL;
    bool keeps_memory = true;

    int r = load_with_body(call, &body, error);
    if (r < 0)
        return r;
    r = member_count(body, "timeout", 0, TIMEOUT_MAX_SECONDS, &timeout, error);
    if (r < 0)
        return r;
    r = member_flag(body, "memory", &keeps_memory, error);
    if (r < 0)
        return r;
    if (member_get(body, "cpuCount") || member_get(body, "memoryMB"))
        return refuse(error, "bad_request",
                      "sbx cannot change a sandbox's size; leave out cpuCount and memoryMB");

    int resumed = -ESHUTDOWN;
    for (unsigned tries = 0; resumed == -ESHUTDOWN && tries < CONNECT_TRIES_MAX; tries++) {
        *error = (Error){0};
        resumed = try_to_connect(call, timeout, keeps_memory, error);
    }
    if (resumed < 0)
        return resumed;
    r = sandbox_describe_access(call, &call->sandbox, &reply, error);
    if (r < 0)
        return r;
    /* The older route, /resume, has only one status for success. */
    bool is_created = resumed || text_suffix(call->http.target, "/resume");
    return call_reply_json(call, is_created ? 201 : 200, reply, error);
}

int handle_kill(Call *call, Error *error) {
    auto_json json_t *before = NULL, *after = NULL;
    Request *request = &call->request;

    int r = lifecycle_load(call, error);
    if (r < 0)
        return r;
    r = describe_existing(request, call->sandbox.id, &before, error);
    if (r < 0)
        return r;
    r = sandbox_stop(request, call->sandbox.id, &after, error);
    if (r < 0)
        return r;
    return call_reply_empty(call, 204, error);
}

/* The SDKs take any 409 for "already paused". So another conflict must not have that status. */
static int reword_pause_failure(int result, Error *error) {
    if (error_classify(error).status != 409 || result == -ESHUTDOWN || has_reason(error, "paused"))
        return result;
    return refuse(error, error_classify(error).may_retry ? "busy" : "host_error", "%s", error->message);
}

int handle_pause(Call *call, Error *error) {
    auto_json json_t *body = NULL, *before = NULL, *after = NULL;
    Request *request = &call->request;
    bool keeps_memory = true;

    int r = load_with_body(call, &body, error);
    if (r < 0)
        return r;
    r = member_flag(body, "memory", &keeps_memory, error);
    if (r < 0)
        return r;
    r = describe_existing(request, call->sandbox.id, &before, error);
    if (r < 0)
        return r;
    if (description_has_state(before, "paused"))
        return call_reply_failure(call, 409, "The sandbox is already paused", error);

    (void)lengthen(request, call->sandbox.id, before, LEFT_AT_PAUSE_MIN / SECOND, &(Error){0});
    r = sandbox_pause(request, call->sandbox.id, !keeps_memory, &after, error);
    if (r < 0)
        return reword_pause_failure(r, error);
    (void)record_change(request->service, call->sandbox.id,
                        json_pack("{s:I}", "end_usec", (json_int_t)now(CLOCK_REALTIME)), &(Error){0});
    return call_reply_empty(call, 204, error);
}

int handle_set_timeout(Call *call, Error *error) {
    auto_json json_t *body = NULL;
    uint64_t timeout = 0;

    int r = load_with_body(call, &body, error);
    if (r < 0)
        return r;
    if (!member_get(body, "timeout"))
        return refuse(error, "bad_request", "timeout is required");
    r = member_count(body, "timeout", 0, TIMEOUT_MAX_SECONDS, &timeout, error);
    if (r < 0)
        return r;
    r = lifecycle_set_timeout(&call->request, call->sandbox.id, timeout, error);
    if (r < 0)
        return r;
    return call_reply_empty(call, 204, error);
}

int handle_refresh(Call *call, Error *error) {
    uint64_t duration = TIMEOUT_OLD_DEFAULT_SECONDS;
    auto_json json_t *body = NULL;

    int r = load_with_body(call, &body, error);
    if (r < 0)
        return r;
    r = member_count(body, "duration", 0, TIMEOUT_MAX_SECONDS, &duration, error);
    if (r < 0)
        return r;
    r = lengthen(&call->request, call->sandbox.id, NULL, duration, error);
    if (r < 0)
        return r;
    return call_reply_empty(call, 204, error);
}

static int has_network_device(Call *call, Error *error) {
    auto_json json_t *current = NULL;

    int r = access_connect(call, error);
    if (r < 0)
        return r;
    r = client_read_network(&call->request.target.connection, &current, error);
    if (r < 0)
        return r;
    return !str_equal(json_get_text(current, key_name(KEY_NETWORK), "none"), "none");
}

int handle_update_network(Call *call, Error *error) {
    auto_json json_t *body = NULL, *order = json_object();
    auto_rules NetworkRules rules = {0};
    bool allows_internet = true;

    int r = load_with_body(call, &body, error);
    if (r < 0)
        return r;
    r = member_flag(body, "allow_internet_access", &allows_internet, error);
    if (r < 0)
        return r;
    r = network_rules_parse(body, allows_internet, &rules, error);
    if (r < 0)
        return r;
    int has_device = has_network_device(call, error);
    if (has_device < 0)
        return has_device;
    r = network_order(&call->request, &rules, has_device, order, error);
    if (r < 0)
        return r;
    r = update(&call->request, call->sandbox.id, order, error);
    if (r < 0)
        return r;

    r = record_change(call->request.service, call->sandbox.id,
                      json_pack("{s:{s:O?,s:O?,s:O?}}", "network", "allowOut", member_get(body, "allowOut"),
                                "denyOut", member_get(body, "denyOut"), "allowInternetAccess",
                                member_get(body, "allow_internet_access")),
                      error);
    if (r < 0)
        return r;
    return call_reply_empty(call, 204, error);
}

/* A sandbox that is being resumed, or that answers slowly, still counts as running. */
static int check_is_running(Connection *connection, Error *error) {
    auto_json json_t *status = json_object();

    int r = client_add_state(connection, status);
    if (r == -ESHUTDOWN || description_has_state(status, "stopping"))
        return -ESHUTDOWN;
    if (description_is_pausing(status))
        return refuse(error, "sandbox_paused", "its timeout has run out");
    return 0;
}

/* A stranger learns only whether a sandbox that has tokens runs, and costs no request to sbx-launch. */
static int answer_health_to_stranger(Call *call, Error *error) {
    auto_connection Connection connection = CONNECTION_NONE;
    auto_json json_t *row = NULL;
    Sql *sql;

    int r = registry_open(call->request.service, &sql, error);
    if (r < 0)
        return r;
    r = sql_row(sql, &row, error,
                "SELECT name FROM resources JOIN e2b_tokens ON resource = id WHERE id = $1 AND ended IS NULL",
                SQL_TEXT(call->named_sandbox));
    if (r < 0)
        return r;
    r = client_name(&connection, json_get_text(row, "name", ""), error);
    if (r >= 0 && check_is_running(&connection, error) >= 0)
        return call_reply_empty(call, 204, error);
    return call_reply_failure(call, 502, "The sandbox was not found", error);
}

int handle_health(Call *call, Error *error) {
    if (!call->named_sandbox[0])
        return call_reply_empty(call, 204, error);
    /* The preview listener never tells a stranger whether a sandbox exists. */
    if (!call_header(call, "X-Access-Token") && !call->session->is_relayed)
        return answer_health_to_stranger(call, error);

    int r = access_by_token_alone(call, error);
    if (r < 0)
        return r;
    r = check_is_running(&call->request.target.connection, error);
    if (r < 0)
        return r;
    return call_reply_empty(call, 204, error);
}
