#include "sandbox-info.h"

#include "client-wake.h"
#include "lifecycle.h"
#include "paths.h"
#include "preview-url.h"
#include "service-sandboxes.h"
#include "timestamps.h"
#include "tokens.h"

#define CLIENT_ID "sbx"
/* The end of a timeout is measured anew for each reply. Within this, the earlier figure is shown again. */
#define END_TOLERANCE SECOND

bool description_is_pausing(const json_t *description) {
    const json_t *left =
        json_object_get(description, "ttl_left_seconds") ?: json_object_get(description, "ttl_left_usec");

    /* A negative time stands for no limit. */
    if (!left || json_number_value(left) != 0 || json_object_get(description, "sleep_problem"))
        return false;
    return sleep_action_pauses(json_get_text(description, "on_ttl", "stop"));
}

bool pause_is_disks_only(const Connection *connection) {
    auto_close int pause = client_open_pause(connection->name, &(Error){0});

    return pause >= 0 && snapshot_is_disks_only(pause);
}

/* The SDKs put PORT-ID. in front of this. Without it they would turn to E2B's own domain, with the tokens. */
static json_t *describe_domain(const Call *call) {
    const char *own_domain = text_after(call->http.host, "api.");
    PreviewBase base;

    if (own_domain && access(SBX_PREVIEW_MARK, F_OK) < 0)
        return json_string(own_domain);
    if (preview_base_parse(call->request.service->host.of[KEY_PREVIEW_URL].text, &base, &(Error){0}) < 0)
        return NULL;
    return json_pack("s+", base.domain, base.port_suffix);
}

static json_t *describe_identity(const Call *call, const SandboxRecord *sandbox) {
    /* clang-format off */
    return json_pack("{s:s,s:s,s:O*,s:s,s:s,s:o}",
        "sandboxID", sandbox->e2b_id,
        "templateID", sandbox->template_id,
        "alias", json_object_get(sandbox->stored, "alias"),
        "clientID", CLIENT_ID,
        "envdVersion", ENVD_VERSION,
        "domain", describe_domain(call));
    /* clang-format on */
}

int sandbox_describe_access(Call *call, const SandboxRecord *sandbox, json_t **ret, Error *error) {
    auto_json json_t *tokens = NULL, *reply = describe_identity(call, sandbox);

    int r = tokens_grant(&call->request, sandbox, &tokens, error);
    if (r < 0)
        return r;
    json_t *members = json_pack("{s:O,s:O}", "envdAccessToken", json_object_get(tokens, "access"),
                                "trafficAccessToken", json_object_get(tokens, "traffic"));
    if (json_object_update_new(reply, members) < 0)
        return error_oom(error);
    *ret = TAKE(reply);
    return 0;
}

json_t *sandbox_describe_machine(const json_t *description) {
    uint64_t milli_cpus = (uint64_t)(json_number_value(json_object_get(description, "vcpus")) * 1000);

    /* clang-format off */
    return json_pack("{s:I,s:I,s:I}",
        "cpuCount", (json_int_t)howmany(milli_cpus, 1000),
        "memoryMB", (json_int_t)json_get_number(description, "memory_mib", 0),
        "diskSizeMB", (json_int_t)json_get_number(description, "disk_mib", 0));
    /* clang-format on */
}

static usec_t usec_of_seconds(const json_t *seconds) {
    return (usec_t)(json_number_value(seconds) * SECOND);
}

/* `asked` is a time before the description was made. The true end is later than the figure by up to the time
 * that the sandbox took to answer, which is stored as its slack. */
static usec_t end_of_timeout(Service *service, const SandboxRecord *sandbox, const json_t *description,
                             usec_t asked) {
    usec_t shown = json_get_number(sandbox->stored, "end_usec", 0), current = now(CLOCK_REALTIME);
    usec_t slack = json_get_number(sandbox->stored, "end_slack_usec", 0);
    const json_t *left = json_object_get(description, "ttl_left_seconds");

    if (!left && description_has_state(description, "paused"))
        return MIN(shown ?: current, current);
    /* A sandbox that is too busy to answer has not reached its end. */
    if (!left)
        return MAX(shown, current);
    usec_t earliest = asked + usec_of_seconds(left), latest = current + usec_of_seconds(left);
    if (shown + slack + END_TOLERANCE >= earliest && shown <= latest + END_TOLERANCE)
        return shown;
    json_t *change = json_pack("{s:I,s:I}", "end_usec", (json_int_t)earliest, "end_slack_usec",
                               (json_int_t)(latest - earliest));
    (void)record_change(service, sandbox->id, change, &(Error){0});
    return earliest;
}

static json_t *describe_network(const SandboxRecord *sandbox) {
    const json_t *network = json_object_get(sandbox->stored, "network");

    /* clang-format off */
    return json_pack("{s:O?,s:{s:b,s:O*,s:O*}}",
        "allowInternetAccess", json_object_get(network, "allowInternetAccess"),
        "network",
            "allowPublicTraffic", json_get_flag(sandbox->stored, "public_ports"),
            "allowOut", json_object_get(network, "allowOut"),
            "denyOut", json_object_get(network, "denyOut"));
    /* clang-format on */
}

/* Only a sandbox that its timeout has paused is ever removed. */
static json_t *describe_pausing(const Call *call, const SandboxRecord *sandbox, const json_t *description) {
    const json_t *until = json_object_get(json_object_get(description, "sleep"), "until");
    bool is_paused = description_has_state(description, "paused");
    const char *mode = NULL;

    if (is_paused)
        mode = pause_is_disks_only(&call->request.target.connection) ? "filesystem" : "full";
    /* clang-format off */
    return json_pack("{s:s,s:s*,s:O?,s:o?,s:{s:b,s:s}}",
        "state", is_paused || description_is_pausing(description) ? "paused" : "running",
        "pauseMode", mode,
        "pausedRetentionSeconds",
            is_paused && !until ? NULL : json_object_get(sandbox->stored, "retention_seconds"),
        "expiresAt", until ? timestamp_to_json(usec_of_seconds(until)) : NULL,
        "lifecycle",
            "autoResume", json_get_flag(sandbox->stored, "auto_resume"),
            "onTimeout", json_get_flag(sandbox->stored, "auto_pause") ? "pause" : "kill");
    /* clang-format on */
}

int sandbox_describe_info(Call *call, const SandboxRecord *sandbox, json_t **ret, Error *error) {
    auto_json json_t *description = NULL, *info = describe_identity(call, sandbox);
    Request *request = &call->request;
    usec_t asked = now(CLOCK_REALTIME);

    int r = sandbox_get(request, sandbox->id, &description, error);
    if (r < 0)
        return r;
    if (description_has_state(description, "ended"))
        return 0;

    json_t *machine = json_object_get(sandbox->stored, "machine");
    json_t *metadata =
        json_object_get(sandbox->stored, "metadata") ?: json_object_get(description, "metadata");
    json_t *parts[] = {
        machine ? json_incref(machine) : sandbox_describe_machine(description),
        describe_network(sandbox),
        describe_pausing(call, sandbox, description),
        json_pack("{s:o,s:o,s:O*}", "startedAt",
                  timestamp_to_json(json_get_number(request->target.row, "started", 0)), "endAt",
                  timestamp_to_json(end_of_timeout(request->service, sandbox, description, asked)),
                  "metadata", metadata),
    };
    bool is_whole = true;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (json_object_update_new(info, parts[i]) < 0)
            is_whole = false;
    if (!is_whole)
        return error_oom(error);
    /* A sandbox of another front has no template. */
    if (!sandbox->template_id[0])
        json_object_set(info, "templateID", json_object_get(description, "image"));
    *ret = TAKE(info);
    return 1;
}

int handle_get_info(Call *call, Error *error) {
    json_t *info = NULL;

    int r = lifecycle_load(call, error);
    if (r < 0)
        return r;
    r = sandbox_describe_info(call, &call->sandbox, &info, error);
    if (r < 0)
        return r;
    if (r == 0)
        return -ESHUTDOWN;
    return call_reply_json(call, 200, info, error);
}
