#include "create-order.h"

#include "client-snapshot.h"
#include "format.h"
#include "labels.h"
#include "lifecycle.h"
#include "machine-size.h"
#include "members.h"
#include "network-order.h"
#include "order.h"
#include "resource.h"
#include "rights.h"
#include "snapshot-names.h"
#include "template-lookup.h"

#define METADATA_SIZE_MAX (64 * KIB)

/* What each step reads and writes. */
typedef struct Draft {
    Call *call;
    const json_t *body;
    uint64_t default_timeout;
    json_t *order, *record;
} Draft;

/* Takes ownership of the members. */
static int add(json_t *object, json_t *members, Error *error) {
    return json_object_update_new(object, members) < 0 ? error_oom(error) : 0;
}

static int refuse_unsupported(const Draft *draft, Error *error) {
    int r = member_refuse_unsupported(draft->body, "iam", error);
    if (r < 0)
        return r;
    return member_refuse_unsupported(draft->body, "volumeMounts", error);
}

static int read_template(const Draft *draft, Error *error) {
    auto_json json_t *template = NULL;
    const char *name = NULL;

    int r = member_text(draft->body, "templateID", &name, error);
    if (r < 0)
        return r;
    if (!name)
        return refuse(error, "bad_request", "templateID is required");
    r = snapshot_lookup(draft->call, name, &template, error);
    if (r == 0)
        r = template_lookup(draft->call, name, &template, error);
    if (r < 0)
        return r;

    r = add(draft->order, json_deep_copy(json_object_get(template, "order")), error);
    if (r < 0)
        return r;
    /* clang-format off */
    return add(draft->record, json_pack("{s:O,s:O*,s:O*,s:O*}",
        "template_id", json_object_get(template, "id"),
        "alias", json_object_get(template, "alias"),
        "user", json_object_get(template, "user"),
        "folder", json_object_get(template, "folder")), error);
    /* clang-format on */
}

static int read_size(const Draft *draft, Error *error) {
    return machine_size_read(draft->body, draft->order, error);
}

/* E2B has no limit on idleness, and none on a command unless its request has one. */
static int read_timeout(const Draft *draft, Error *error) {
    const Request *request = &draft->call->request;
    uint64_t timeout = draft->default_timeout;

    int r = member_count(draft->body, "timeout", 0, TIMEOUT_MAX_SECONDS, &timeout, error);
    if (r < 0)
        return r;
    usec_t longest_command = MIN(service_setting(request->service, KEY_MAX_TIMEOUT), ORDER_TIME_MAX);
    usec_t allowed_to_key = rights_ceiling(request, KEY_TIMEOUT);

    order_set(draft->order, KEY_TTL, MAX(timeout, 1) * SECOND);
    order_set(draft->order, KEY_IDLE, ORDER_TIME_MAX);
    order_set(draft->order, KEY_TIMEOUT, MIN(longest_command, allowed_to_key));
    return add(draft->record, json_pack("{s:I}", "timeout_seconds", (json_int_t)timeout), error);
}

typedef struct Pausing {
    bool at_timeout, keeps_memory, resumes;
    uint64_t retention_seconds;
} Pausing;

static int parse_pausing(const json_t *body, Pausing *pausing, Error *error) {
    json_t *resume = NULL;

    int r = member_flag(body, "autoPause", &pausing->at_timeout, error);
    if (r < 0)
        return r;
    r = member_flag(body, "autoPauseMemory", &pausing->keeps_memory, error);
    if (r < 0)
        return r;
    r = member_object(body, "autoResume", &resume, error);
    if (r < 0)
        return r;
    r = member_flag(resume, "enabled", &pausing->resumes, error);
    if (r < 0)
        return r;
    r = member_count(body, "pausedRetentionSeconds", 1, TIMEOUT_MAX_SECONDS, &pausing->retention_seconds,
                     error);
    if (r < 0)
        return r;

    if (pausing->at_timeout && pausing->resumes && !pausing->keeps_memory)
        return refuse(error, "bad_request",
                      "autoResume cannot be combined with a pause that keeps no memory");
    if (!pausing->at_timeout && member_get(body, "pausedRetentionSeconds"))
        return refuse(error, "bad_request",
                      "pausedRetentionSeconds needs autoPause, because sbx never removes a "
                      "sandbox that was paused by hand");
    return 0;
}

/* Every setting is stated, because a clone would otherwise have its snapshot's. */
static int read_pausing(const Draft *draft, Error *error) {
    usec_t longest_sleep = service_setting(draft->call->request.service, KEY_MAX_SLEEP_TTL);
    Pausing pausing = {.keeps_memory = true, .retention_seconds = longest_sleep / SECOND};
    const char *action = "stop";

    int r = parse_pausing(draft->body, &pausing, error);
    if (r < 0)
        return r;
    if (pausing.at_timeout)
        action = pausing.keeps_memory ? "pause" : "pause-disks";
    json_int_t retention = (json_int_t)pausing.retention_seconds;
    r = add(draft->order,
            json_pack("{s:s,s:s,s:s,s:I}", "on_ttl", action, "on_idle", "stop", "wake",
                      pausing.resumes ? "auto" : "manual", "sleep_ttl_seconds", retention),
            error);
    if (r < 0)
        return r;
    return add(draft->record,
               json_pack("{s:b,s:b,s:o*}", "auto_pause", pausing.at_timeout, "auto_resume", pausing.resumes,
                         "retention_seconds", pausing.at_timeout ? json_integer(retention) : NULL),
               error);
}

/* Metadata becomes the sandbox's labels. E2B has no limits on it, so what is too much for those stays here.
 */
static int read_metadata(const Draft *draft, Error *error) {
    json_t *metadata = NULL;

    int r = member_text_map(draft->body, "metadata", &metadata, error);
    if (r < 0 || !metadata)
        return r;
    if (json_dumpb(metadata, NULL, 0, JSON_COMPACT) > METADATA_SIZE_MAX)
        return refuse(error, "too_large", "metadata is larger than the limit of %s",
                      format_size(METADATA_SIZE_MAX).text);
    bool fits_labels = labels_check(metadata, &(Error){0}) >= 0;
    return add(fits_labels ? draft->order : draft->record, json_pack("{s:O}", "metadata", metadata), error);
}

static int read_variables(const Draft *draft, Error *error) {
    ResourceId id = resource_id(&draft->call->request, RESOURCE_SANDBOX, 0);
    json_t *asked = NULL, *of_template = json_object_get(draft->order, "env");
    char e2b_id[SANDBOX_ID_SIZE];
    const char *name;
    json_t *value;

    sandbox_id_to_e2b(id.text, e2b_id);
    int r = member_text_map(draft->body, "envVars", &asked, error);
    if (r < 0)
        return r;
    /* The pair would be read back with its first '=' as the end of the name. */
    json_object_foreach (asked, name, value)
        if (strchr(name, '='))
            return refuse(error, "bad_request", "envVars: a variable's name cannot have '='");
    auto_json json_t *variables = sandbox_variables(e2b_id, json_get_text(draft->record, "template_id", ""));
    if (of_template && json_object_update_missing(variables, of_template) < 0)
        return error_oom(error);
    if (asked && json_object_update(variables, asked) < 0)
        return error_oom(error);
    return add(draft->order, json_pack("{s:O}", "env", variables), error);
}

/* If the snapshot cannot be read, its start reports that. */
static bool can_have_device(const json_t *order) {
    const char *name = json_get_text(order, "snapshot", NULL);
    auto_json json_t *info = NULL;
    Error ignored = {0};

    if (!name)
        return true;
    auto_close int snapshot = client_open_snapshot(name, SNAPSHOT_NAMED, &ignored);
    if (snapshot < 0 || snapshot_read(snapshot, &info, &ignored) < 0)
        return true;
    const json_t *settings = json_object_get(json_object_get(info, "machine"), "settings");
    return !str_equal(json_get_text(settings, key_name(KEY_NETWORK), ""), "none");
}

static int read_outgoing(const Draft *draft, Error *error) {
    auto_rules NetworkRules rules = {0};
    bool allows_internet = true;
    json_t *network = NULL;

    int r = member_object(draft->body, "network", &network, error);
    if (r < 0)
        return r;
    r = member_flag(draft->body, "allow_internet_access", &allows_internet, error);
    if (r < 0)
        return r;
    r = network_rules_parse(network, allows_internet, &rules, error);
    if (r < 0)
        return r;
    r = network_order(&draft->call->request, &rules, can_have_device(draft->order), draft->order, error);
    if (r < 0)
        return r;
    return add(draft->record,
               json_pack("{s:{s:O*,s:O*,s:O*}}", "network", "allowOut", member_get(network, "allowOut"),
                         "denyOut", member_get(network, "denyOut"), "allowInternetAccess",
                         member_get(draft->body, "allow_internet_access")),
               error);
}

static int read_incoming(const Draft *draft, Error *error) {
    bool has_right = json_get_flag(draft->call->request.caller.rights, "public_ports");
    bool is_public = has_right;

    int r = member_flag(member_get(draft->body, "network"), "allowPublicTraffic", &is_public, error);
    if (r < 0)
        return r;
    if (is_public && !has_right)
        return refuse(
            error, "not_allowed",
            "allowPublicTraffic: only a key whose rights include \"public_ports\" may make ports public");
    return add(draft->record, json_pack("{s:b}", "public_ports", is_public), error);
}

int create_order_read(Call *call, const json_t *body, uint64_t default_timeout, json_t *order, json_t *record,
                      Error *error) {
    static int (*const steps[])(const Draft *draft, Error *error) = {
        refuse_unsupported, read_template,  read_size,     read_timeout,  read_pausing,
        read_metadata,      read_variables, read_outgoing, read_incoming,
    };
    Draft draft = {call, body, default_timeout, order, record};

    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        int r = steps[i](&draft, error);
        if (r < 0)
            return r;
    }
    return 0;
}
