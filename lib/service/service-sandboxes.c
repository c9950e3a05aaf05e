/* Creating, describing, stopping, extending, pausing, resuming, rolling back and forking a tenant's
 * sandboxes. */
#include "service-sandboxes.h"

#include "client-claim.h"
#include "client-fork.h"
#include "client-launch.h"
#include "client-published.h"
#include "client-rollback.h"
#include "client-wake.h"
#include "labels.h"
#include "named-lock.h"
#include "order.h"
#include "registry.h"
#include "resource.h"
#include "rights.h"
#include "storage-quota.h"
#include "usage-store.h"
#include "volume-order.h"

#define EXTENSION_TIMEOUT MINUTE

static json_t *describe_mib(const json_t *facts, const char *bytes_key) {
    if (!json_object_get(facts, bytes_key))
        return NULL;
    return json_integer((json_int_t)(json_get_number(facts, bytes_key, 0) / MIB));
}

static const char *state_name(const json_t *facts, const Outcome *outcome) {
    if (outcome->status == STATUS_RUNNING)
        return json_get_text(facts, "state", "starting");
    if (has_reason(&outcome->why, "paused"))
        return "paused";
    return "ended";
}

/* Only a live sandbox can have a problem with pausing, and only a paused one has terms. */
static void describe_sleep(const json_t *facts, json_t *sandbox) {
    const char *state = json_get_text(sandbox, "state", "");
    auto_connection Connection connection = CONNECTION_NONE;
    SleepTerms terms;

    if (str_equal(state, "running") && json_object_get(facts, "sleep_problem"))
        json_object_set_new(sandbox, "sleep_problem", describe_message(facts, "sleep_problem"));
    if (!str_equal(state, "paused"))
        return;
    if (client_name(&connection, json_get_text(sandbox, "name", ""), &(Error){0}) < 0)
        return;
    if (!client_find_sleep_terms(&connection, &terms))
        return;
    json_t *sleep = json_pack("{s:f,s:b}", "until", (double)terms.until / SECOND, "wakes", terms.wakes);
    json_object_set_new(sandbox, "sleep", sleep);
}

/* `facts` is the supervisor's status or the record of the run. It may be NULL. */
static int describe(const json_t *row, const json_t *facts, const Outcome *outcome, json_t **ret,
                    Error *error) {
    static const char *const copied[] = {
        "image",   "vcpus",  "network", "grants", "emulated", "has_secrets", "not_reseeded_count",
        "on_idle", "on_ttl", "wake"};
    json_t *sandbox = json_pack(
        "{s:O,s:s,s:O,s:s,s:o,s:o,s:o,s:o*,s:o*,s:o*}", "id", json_object_get(row, "id"), "object", "sandbox",
        "name", json_object_get(row, "name"), "state", state_name(facts, outcome), "created",
        describe_seconds(row, "created"), "metadata", sql_json(row, "metadata"), "outcome",
        describe_ending(outcome), "memory_mib", describe_mib(facts, "memory_bytes"), "disk_mib",
        describe_mib(facts, "disk_bytes"), "ttl_left_seconds", describe_seconds(facts, "ttl_left_usec"));

    if (json_get_text(row, "alias", NULL))
        json_object_set(sandbox, "alias", json_object_get(row, "alias"));
    for (size_t i = 0; i < COUNT_OF(copied); i++) {
        json_t *value = json_object_get(facts, copied[i]);
        if (value)
            json_object_set(sandbox, copied[i], value);
    }
    json_t *volumes = volume_attachments_describe(facts);
    if (volumes)
        json_object_set_new(sandbox, "volumes", volumes);
    describe_sleep(facts, sandbox);
    describe_updatable_members(row, facts, sandbox);
    client_add_published_ports(sandbox);
    return description_return(sandbox, ret, error);
}

/* Asks the sandbox's supervisor for its state, or reads its record if there is no supervisor. */
static int inspect(const json_t *row, json_t **ret, Error *error) {
    auto_connection Connection connection = CONNECTION_NONE;
    auto_json json_t *live = json_object(), *record = NULL;
    Outcome outcome = {.status = STATUS_RUNNING};

    int r = client_name(&connection, json_get_text(row, "name", ""), error);
    if (r < 0)
        return r;
    /* Other failures leave a state such as "unresponsive" in `live`, which is the answer then. */
    r = client_add_state(&connection, live);
    if (r != -ESHUTDOWN)
        return describe(row, live, &outcome, ret, error);

    r = client_read_run(&connection, true, &record, error);
    if (r >= 0)
        outcome = outcome_from_json(record);
    else if (has_reason(error, "paused")) {
        outcome = outcome_paused(connection.name);
        *error = (Error){0};
    } else if (has_reason(error, "no_sandbox"))
        return refuse(error, "no_sandbox", "the sandbox %s has ended, and its record is no longer kept",
                      json_get_text(row, "id", ""));
    else
        return r;
    return describe(row, outcome.status == STATUS_RUNNING ? live : record, &outcome, ret, error);
}

static int inspect_and_append(const json_t *row, json_t *list, Error *error) {
    json_t *sandbox = NULL;

    int r = inspect(row, &sandbox, error);
    if (r < 0)
        return r;
    if (json_array_append_new(list, sandbox) < 0)
        return error_oom(error);
    return 0;
}

int sandbox_get(Request *request, const char *id, json_t **ret, Error *error) {
    int r = target_find_even_closed(request, id, error);
    if (r < 0)
        return r;
    return inspect(request->target.row, ret, error);
}

int sandbox_list(Request *request, const Page *page, const SandboxFilter *filter, json_t **ret,
                 Error *error) {
    auto_json json_t *rows = NULL, *sandboxes = json_array();
    /* Only the host knows what a filter asks about, so any of the tenant's sandboxes may have to be looked
     * at. */
    Page candidates = {.after = page->after,
                       .limit = sandbox_filter_is_empty(filter) ? page->limit : UINT32_MAX};

    int r = resource_list(request, RESOURCE_SANDBOX, &candidates, &rows, error);
    if (r < 0)
        return r;
    for (size_t i = 0; i < json_array_size(rows) && json_array_size(sandboxes) <= page->limit; i++) {
        auto_json json_t *sandbox = NULL;

        r = inspect(json_array_get(rows, i), &sandbox, error);
        if (r < 0)
            return r;
        if (sandbox_filter_matches(filter, sandbox) && json_array_append(sandboxes, sandbox) < 0)
            return error_oom(error);
    }
    return describe_page(page, sandboxes, ret, error);
}

/* The host would let any tenant start from any tenant's snapshot, since sbx-api owns them all. */
static int check_snapshot_owner(Request *request, const char *id, Error *error) {
    auto_json json_t *row = NULL;

    if (!id)
        return 0;
    int r = resource_find(request, RESOURCE_SNAPSHOT, id, &row, error);
    if (r < 0)
        return blame_member(&request->blame, "snapshot", r);
    return 0;
}

/* The sandbox is launched without a name, so that the pool can supply it. If this process dies before the
 * name is in the registry, the sandbox is still unclaimed, and ends by itself. */
static int launch_and_claim(Connection *connection, Creation *creation, const Claim *claim, Error *error) {
    int r = client_launch(connection, NULL, claim->settings, false, error);
    if (r < 0)
        return r;
    r = creation_set_name(creation, connection->name, error);
    if (r < 0)
        return r;
    return client_claim(connection, claim, NULL, error);
}

static int start(Request *request, Creation *creation, const Claim *claim, Error *error) {
    Connection *connection = &request->target.connection;

    int r = launch_and_claim(connection, creation, claim, error);
    if (r >= 0)
        return creation_commit(creation, error);

    *error = client_explain(connection, r, error).why;
    if (connection->invocation[0])
        (void)client_stop(connection, &(Error){0});
    /* The error is explained already. -ESHUTDOWN would make request_conclude() explain it again. */
    return -EREMOTE;
}

int sandbox_create(Request *request, json_t *order, json_t **ret, Error *error) {
    auto_creation Creation creation = creation_new(request, RESOURCE_SANDBOX, 1);
    ON_EXIT(settings_done) Settings settings = {0};
    auto_strv char **environment = NULL;
    const char *member = NULL;

    int r = rights_apply_to_sandbox(request, order, error);
    if (r < 0)
        return r;
    r = check_snapshot_owner(request, json_get_text(order, "snapshot", NULL), error);
    if (r < 0)
        return r;
    r = order_environment(order, &environment, error);
    if (r < 0)
        return r;
    r = order_to_settings(order, &settings, &member, error);
    if (r < 0)
        return blame_member(&request->blame, member, r);

    creation.alias = json_get_text(order, "alias", NULL);
    int exists = creation_begin(&creation, json_object_get(order, "metadata"), error);
    if (exists < 0)
        return exists;
    if (!exists) {
        Claim claim = {.settings = &settings,
                       .environment = environment,
                       .labels = json_object_get(order, "metadata"),
                       .has_secrets = order_has_secrets(order)};
        r = start(request, &creation, &claim, error);
        if (r < 0)
            return r;
    }
    return sandbox_get(request, resource_id(request, RESOURCE_SANDBOX, 0).text, ret, error);
}

int sandbox_stop(Request *request, const char *id, json_t **ret, Error *error) {
    Target *target = &request->target;

    int r = target_find_even_closed(request, id, error);
    if (r < 0)
        return r;
    r = usage_discard_and_remember(request->service, target->row, &target->connection, error);
    if (r < 0 && !has_reason(error, "no_sandbox"))
        return r;
    *error = (Error){0};
    /* If this fails, the next sweep notices that the sandbox has ended. */
    (void)resource_mark_ended(request, target->row, &(Error){0});

    r = inspect(target->row, ret, error);
    if (r < 0 && has_reason(error, "no_sandbox")) {
        Outcome stopped = outcome_vanished("stopped", "it was stopped");
        return describe(target->row, NULL, &stopped, ret, error);
    }
    return r;
}

int sandbox_extend(Request *request, const char *id, usec_t ttl, json_t **ret, Error *error) {
    Connection *connection = &request->target.connection;
    auto_json json_t *status = NULL;

    int r = target_find(request, id, error);
    if (r < 0)
        return r;
    r = rights_check_age(request, ttl, "ttl_seconds", error);
    if (r < 0)
        return r;

    /* The supervisor adds to the time that is left. Without the lock, two requests at once would each add the
     * whole difference. */
    auto_close int lock =
        lock_take(request->service->folder, "extension", connection->name, EXTENSION_TIMEOUT);
    if (lock < 0)
        return refuse(error, "in_progress", "the sandbox is being extended by another request");
    r = target_connect(request, error);
    if (r < 0)
        return r;
    r = client_call(connection, "status", NULL, CALL_TIMEOUT, &status, error);
    if (r < 0)
        return r;
    usec_t left = json_get_number(status, "ttl_left_usec", FOREVER);
    if (left < ttl) {
        r = client_extend(connection, ttl - left, NULL, error);
        if (r < 0)
            return r;
    }
    return inspect(request->target.row, ret, error);
}

static int save_as_paused(Request *request, bool disks_only, Error *error) {
    int r = target_connect(request, error);
    if (r < 0)
        return r;
    return storage_save(request, &(SaveRequest){.kind = SNAPSHOT_PAUSED, .disks_only = disks_only}, NULL,
                        error);
}

int sandbox_pause(Request *request, const char *id, bool disks_only, json_t **ret, Error *error) {
    Connection *connection = &request->target.connection;

    int r = target_find(request, id, error);
    if (r < 0)
        return r;
    /* A paused sandbox survives a power cut, so its row must survive one too. */
    r = registry_sync(request->service, error);
    if (r < 0)
        return r;

    r = save_as_paused(request, disks_only, error);
    if (r == -ESHUTDOWN) {
        Outcome outcome = client_explain(connection, r, error);
        bool was_paused_already = outcome.status == STATUS_VANISHED && connection->paused;
        if (!was_paused_already)
            return r;
    } else if (r < 0)
        return r;
    return inspect(request->target.row, ret, error);
}

int sandbox_resume(Request *request, const char *id, json_t **ret, Error *error) {
    Target *target = &request->target;

    int r = target_find(request, id, error);
    if (r < 0)
        return r;

    int resumed = client_resume(&target->connection, error);
    /* It is neither paused nor running. request_conclude() reads from its record how it ended. */
    if (resumed < 0 && has_reason(error, "no_sandbox"))
        return -ESHUTDOWN;
    if (resumed < 0)
        return resumed;

    /* The process of the other request may have died. But a resume of a running sandbox must not renew its
     * lifetime. */
    if (resumed != RESUME_NOT_NEEDED) {
        r = resource_mark_resumed(request, target->row, error);
        if (r < 0)
            return r;
    }
    return inspect(target->row, ret, error);
}

int sandbox_rollback(Request *request, const char *id, const char *snapshot, json_t **ret, Error *error) {
    Rollback rollback = {.snapshot = snapshot, .saver = storage_saver(request)};
    Target *target = &request->target;

    int r = target_find(request, id, error);
    if (r < 0)
        return r;
    r = check_snapshot_owner(request, snapshot, error);
    if (r < 0)
        return r;
    /* A rollback that is cut short leaves a paused sandbox, whose row must survive a power cut. */
    r = registry_sync(request->service, error);
    if (r < 0)
        return r;
    r = client_rollback(&target->connection, &rollback, NULL, error);
    if (r < 0)
        return r;

    /* As with a resume, the lifetime of a sandbox that was running is not renewed. */
    if (!rollback.was_running) {
        r = resource_mark_resumed(request, target->row, error);
        if (r < 0)
            return r;
    }
    return inspect(target->row, ret, error);
}

static int start_clones(Request *request, const ForkOptions *options, const json_t *metadata,
                        Creation *creation, Error *error) {
    auto_json json_t *clones = json_array();
    ForkName state_name = storage_fork_name(request);
    auto_strv char **names = NULL;

    for (uint64_t i = 0; i < options->count; i++)
        if (strv_add(&names, resource_id(request, RESOURCE_SANDBOX, i).text) < 0)
            return error_oom(error);
    ForkRequest fork = {
        .count = options->count,
        .copy_secrets = options->copy_secrets,
        .rewrite = options->identical ? "names" : NULL,
        .labels = metadata,
        .names = names,
        .state_name = state_name.text,
        .saver = storage_saver(request),
    };

    int r = target_connect(request, error);
    if (r < 0)
        return r;
    r = client_fork(&request->target.connection, &fork, clones, error);
    if (r < 0)
        return r;
    return creation_commit(creation, error);
}

static int describe_clones(Request *request, uint64_t count, json_t **ret, Error *error) {
    auto_json json_t *clones = json_array();

    for (uint64_t i = 0; i < count; i++) {
        ResourceId id = resource_id(request, RESOURCE_SANDBOX, i);
        auto_json json_t *row = NULL;
        int r = resource_find(request, RESOURCE_SANDBOX, id.text, &row, error);
        if (r < 0)
            return r;
        r = inspect_and_append(row, clones, error);
        if (r < 0)
            return r;
    }
    return describe_page(&(Page){.limit = count}, clones, ret, error);
}

static int metadata_of_clones(Request *request, const ForkOptions *options, json_t **ret, Error *error) {
    auto_json json_t *parent = NULL;

    int r = inspect(request->target.row, &parent, error);
    if (r < 0)
        return r;
    r = labels_change(json_object_get(parent, "metadata"), NULL, options->metadata, ret, error);
    if (r < 0)
        return blame_member(&request->blame, "metadata", error_reason(error, r, "bad_request"));
    return 0;
}

int sandbox_fork(Request *request, const char *id, const ForkOptions *options, json_t **ret, Error *error) {
    auto_creation Creation creation = creation_new(request, RESOURCE_SANDBOX, options->count);
    auto_json json_t *metadata = NULL;

    int r = target_find(request, id, error);
    if (r < 0)
        return r;
    r = metadata_of_clones(request, options, &metadata, error);
    if (r < 0)
        return r;
    int exists = creation_begin(&creation, metadata, error);
    if (exists < 0)
        return exists;
    if (!exists) {
        r = start_clones(request, options, metadata, &creation, error);
        if (r < 0)
            return r;
    }
    return describe_clones(request, options->count, ret, error);
}
