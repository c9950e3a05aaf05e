#include "mcp-sandbox.h"

#include "order.h"
#include "resource.h"
#include "rights.h"
#include "service-aliases.h"
#include "service-checkpoints.h"
#include "service-previews.h"
#include "service-sandboxes.h"
#include "tool-list.h"
#include "wording.h"

/* HTTP does not show that a client has gone. One that has made no call for this long is taken to have. */
#define SLEEP_TTL_UNLESS_KEPT HOUR
/* The official Python client refuses an event of more than 1M. That must hold the images in base64, and the
 * text. */
#define IMAGE_BYTES_MAX (600 * KIB)
/* The member of a sandbox's metadata that has a hash of what its limits were made from. */
#define OPTIONS_KEY "mcp.options"

/* An operation replaces the request's target, so it must be given a copy of the id. */
static ResourceId copy_sandbox_id(const McpTenancy *tenancy) {
    ResourceId id;

    snprintf(id.text, sizeof id.text, "%s", json_get_text(tenancy->request->target.row, "id", ""));
    return id;
}

/* An error about a member of an order is written to follow the member's name. */
static int name_member(Request *request, int result, Error *error) {
    if (result < 0 && request->blame.text[0] != '\0')
        error_prefix(error, result, "%s", request->blame.text);
    request->blame = (Blame){0};
    return result;
}

/* The ids of what a request creates follow from its seed, and one call may create several things. */
static int renew_seed(Request *request, Error *error) {
    int r = idempotency_init(&request->idempotency);
    if (r < 0)
        return error_system(error, r, "cannot make an id");
    return 0;
}

/* A client has only a URL and a key, so what the URL leaves open is as the key's rights have it. */
static int add_rights_of_key(const Caller *caller, json_t *order) {
    json_t *allow = json_object_get(caller->rights, "allow"),
           *grants = json_object_get(caller->rights, "grants");

    if (json_object_get(order, "snapshot"))
        return 0;
    if (json_object_get(order, "network") || json_array_size(allow) == 0)
        allow = NULL;
    if (json_array_size(grants) == 0)
        grants = NULL;
    return json_object_update_missing_new(order, json_pack("{s:O*,s:O*}", "allow", allow, "grants", grants));
}

/* Returns the order with the limits that the sandbox gets, and their hash in its metadata. */
static json_t *order_with_limits(const McpTenancy *tenancy) {
    auto_json json_t *order = json_deep_copy(tenancy->order);

    if (add_rights_of_key(&tenancy->request->caller, order) < 0)
        return NULL;
    auto_free char *text = json_dumps(order, JSON_COMPACT | JSON_SORT_KEYS);
    if (!text)
        return NULL;
    json_t *metadata = json_pack("{s:s}", OPTIONS_KEY, hash_texts(OPTIONS_KEY, text).text);
    if (json_object_set_new(order, "metadata", metadata) < 0)
        return NULL;
    return TAKE(order);
}

static int add_defaults(const McpTenancy *tenancy, json_t *order) {
    const Service *service = tenancy->request->service;
    const char *image = NULL;

    if (!json_object_get(order, "snapshot"))
        image = tool_sandbox_choose_image(&service->host, /* has_workspace= */ false);
    if (!tenancy->is_kept)
        order_set(order, KEY_SLEEP_TTL,
                  MIN(SLEEP_TTL_UNLESS_KEPT, service_setting(service, KEY_MAX_SLEEP_TTL)));
    json_t *defaults = json_pack("{s:s*,s:s,s:s,s:s}", "image", image, "on_idle", "pause", "on_ttl", "pause",
                                 "wake", "auto");
    return json_object_update_missing_new(order, defaults);
}

/* Returns 1 if this call has made the sandbox. */
static int find_or_make(const McpTenancy *tenancy, json_t *order, json_t **ret_sandbox, Error *error) {
    Request *request = tenancy->request;

    if (add_defaults(tenancy, order) < 0)
        return error_oom(error);
    int r = renew_seed(request, error);
    if (r < 0)
        return r;
    checkpoints_sweep(request->service, NULL);
    r = alias_get_or_create(request, tenancy->alias, order, ret_sandbox, error);
    if (r < 0)
        return name_member(request, r, error);
    return !json_get_flag(*ret_sandbox, "existed");
}

/* The URL and the key are the limits, so a sandbox that others have made must not pass for theirs. One that
 * the tenant made in another way has no such metadata, and is taken as it is. */
static int check_made_by_same_options(const McpTenancy *tenancy, const char *wanted, Error *error) {
    auto_json json_t *metadata = sql_json(tenancy->request->target.row, "metadata");

    if (str_equal(json_get_text(metadata, OPTIONS_KEY, wanted), wanted))
        return 0;
    return refuse(error, "name_in_use",
                  "the sandbox %s was made with other parameters in the URL, or with a key that has other "
                  "rights; use those again, or another name, or stop the sandbox",
                  tenancy->alias);
}

static int connect_sandbox(void *userdata, Error *error) {
    const McpTenancy *tenancy = userdata;
    Request *request = tenancy->request;
    auto_json json_t *order = order_with_limits(tenancy), *found = NULL;
    int is_new = 0;

    if (!order)
        return error_oom(error);
    int r = resource_recall_alias(request, tenancy->alias, &found, error);
    if (r < 0)
        return r;
    if (r == 0) {
        is_new = find_or_make(tenancy, order, &found, error);
        if (is_new < 0)
            return is_new;
    }

    r = target_find(request, json_get_text(found, "id", ""), error);
    if (r < 0)
        return r;
    r = target_connect(request, error);
    if (r < 0)
        return r;
    const char *options = json_get_text(json_object_get(order, "metadata"), OPTIONS_KEY, "");
    r = check_made_by_same_options(tenancy, options, error);
    if (r < 0)
        return r;
    return is_new;
}

/* Asking the host about the alias marks the row of a sandbox that has ended. */
static void forget_sandbox(void *userdata) {
    const McpTenancy *tenancy = userdata;
    auto_json json_t *sandbox = NULL;

    (void)alias_get(tenancy->request, tenancy->alias, &sandbox, &(Error){0});
}

/* A key limits how long a sandbox runs between two pauses, and a model cannot be asked to watch that. */
static int pause_and_resume(const McpTenancy *tenancy, Error *error) {
    auto_json json_t *paused = NULL, *resumed = NULL;
    ResourceId id = copy_sandbox_id(tenancy);
    Request *request = tenancy->request;

    int interrupt = client_set_interrupt(-1);
    int r = sandbox_pause(request, id.text, /* disks_only= */ false, &paused, error);
    if (r >= 0)
        r = sandbox_resume(request, id.text, &resumed, error);
    client_set_interrupt(interrupt);
    if (r < 0)
        return r;
    return target_find_and_connect(request, id.text, error);
}

static int admit(void *userdata, usec_t timeout, usec_t *ret_start_by, Error *error) {
    const McpTenancy *tenancy = userdata;
    Request *request = tenancy->request;

    /* The margin is for the time until the command starts. */
    usec_t margin = MIN(timeout / 2, MINUTE);
    if (now(CLOCK_REALTIME) > rights_latest_start(request, timeout + margin)) {
        int r = pause_and_resume(tenancy, error);
        if (r < 0)
            return r;
    }
    *ret_start_by = rights_latest_start(request, timeout);
    return 0;
}

static int expose(void *userdata, uint16_t port, char **ret_url, Error *error) {
    const McpTenancy *tenancy = userdata;
    auto_json json_t *preview = NULL;

    int r = previews_create(tenancy->request, copy_sandbox_id(tenancy).text, &(PreviewOptions){.port = port},
                            &preview, error);
    if (r < 0)
        return r;
    char *url = strdup(json_get_text(preview, "url", ""));
    if (!url)
        return error_oom(error);
    *ret_url = url;
    return 0;
}

static int list_checkpoints(void *userdata, json_t *list, Error *error) {
    const McpTenancy *tenancy = userdata;

    return checkpoints_list(tenancy->request, tenancy->alias, list, error);
}

static int save_checkpoint(void *userdata, const char *name, Error *error) {
    const McpTenancy *tenancy = userdata;
    ResourceId id = copy_sandbox_id(tenancy);
    NewCheckpoint checkpoint = {
        .sandbox = id.text, .alias = tenancy->alias, .name = name, .is_temporary = !tenancy->is_kept};

    int r = renew_seed(tenancy->request, error);
    if (r < 0)
        return r;
    return checkpoints_create(tenancy->request, &checkpoint, error);
}

static int remove_checkpoint(void *userdata, const char *id, Error *error) {
    const McpTenancy *tenancy = userdata;

    return checkpoints_delete(tenancy->request, id, error);
}

static int roll_back(void *userdata, const char *id, Error *error) {
    const McpTenancy *tenancy = userdata;
    auto_json json_t *sandbox = NULL;

    return sandbox_rollback(tenancy->request, copy_sandbox_id(tenancy).text, id, &sandbox, error);
}

/* A command that took all of the key's TTL would need a pause before every call. */
static usec_t longest_timeout(const Request *request, usec_t wanted) {
    usec_t of_key = MIN(rights_ceiling(request, KEY_TIMEOUT), rights_ceiling(request, KEY_TTL) / 2);
    usec_t of_host = service_setting(request->service, KEY_MAX_TIMEOUT);

    return MIN(wanted, MIN(of_key, of_host));
}

int mcp_api_open(McpTenancy *tenancy, McpToolbox *ret, Error *error) {
    Request *request = tenancy->request;
    usec_t asked = order_get(tenancy->order, KEY_TIMEOUT, 0);
    usec_t timeout = asked ?: service_setting(request->service, KEY_TIMEOUT);

    tenancy->sandbox = (ToolSandbox){
        .userdata = tenancy,
        .connection = &request->target.connection,
        .timeout = timeout,
        .timeout_max = longest_timeout(request, asked ?: MAX(timeout, TOOL_TIMEOUT_MAX)),
        .image_bytes_max = IMAGE_BYTES_MAX,
        .connect = connect_sandbox,
        .forget = forget_sandbox,
        .admit = admit,
        .expose = expose,
        .list_checkpoints = list_checkpoints,
        .save_checkpoint = save_checkpoint,
        .remove_checkpoint = remove_checkpoint,
        .roll_back = roll_back,
        .reword = wording_for_api,
        .how_to_change_limits =
            "You cannot change the sandbox's limits. If the work needs that, ask the user to "
            "set it in this server's URL, as in /mcp?allow=NAME or /mcp?memory_mib=2048, with "
            "an API key that has the right to it.",
        .how_to_grant = "Only the user can grant a source, with an API key that has it among its grants.",
        .how_to_visit = "The URL works for a day at most. Anyone who has it can reach the port.",
    };
    return tool_list_open(&tenancy->sandbox, ret, error);
}

int mcp_api_end(McpTenancy *tenancy, Error *error) {
    auto_json json_t *row = NULL, *stopped = NULL;

    int r = resource_recall_alias(tenancy->request, tenancy->alias, &row, error);
    if (r > 0)
        r = sandbox_stop(tenancy->request, json_get_text(row, "id", ""), &stopped, error);
    if (r < 0)
        return r;
    return checkpoints_delete_all(tenancy->request, tenancy->alias, error);
}
