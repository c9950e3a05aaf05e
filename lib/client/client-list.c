/* Merges what slots, supervisors, paused states and records say of sandboxes. */
#include "client-list.h"

#include "client-launch.h"
#include "client-snapshot.h"
#include "client-usage.h"

static void set_usage(json_t *sandbox, const SandboxUsage *usage) {
    json_object_del(sandbox, USAGE_EARLIER);
    json_object_set_new(sandbox, "usage", client_usage_to_json(usage));
}

/* Turns the description of a paused sandbox's snapshot into an entry of the list. */
static json_t *describe_paused(const json_t *info) {
    const json_t *settings = json_object_get(json_object_get(info, "machine"), "settings");
    json_int_t memory = strtoll(json_get_text(settings, "Memory", ""), NULL, 10);

    /* clang-format off */
    return json_pack("{s:s,s:s,s:O*,s:s,s:I,s:O*,s:O*,s:O*,s:O*}",
                     "name", json_get_text(info, "name", ""),
                     "state", "paused",
                     "owner", json_object_get(info, "owner"),
                     "image", json_get_text(settings, "Image", "-"),
                     "memory_bytes", memory,
                     "paused_usec", json_object_get(info, "created_usec"),
                     "sleep", json_object_get(info, "sleep"),
                     "labels", json_object_get(info, "labels"),
                     "size_bytes", json_object_get(info, "size_bytes"));
    /* clang-format on */
}

/* Appends the paused sandboxes, or if `only` is not NULL the one of that name. */
static int add_paused_sandboxes(json_t *list, const char *only, Error *error) {
    auto_json json_t *snapshots = json_array();
    const json_t *info;
    size_t i;

    /* What could be listed before a failure is still added. */
    int r = client_list_snapshots(SNAPSHOT_PAUSED, snapshots, error);
    json_array_foreach (snapshots, i, info) {
        const char *name = json_get_text(info, "name", "");
        Slot slot;

        if (only && !str_equal(name, only))
            continue;
        if (!snapshot_has_uses_left(info))
            continue;
        /* A sandbox that is being paused or resumed also has a unit, and is listed with the running ones. */
        if (slot_read(name, &slot) >= 0)
            continue;
        json_array_append_new(list, describe_paused(info));
    }
    return r;
}

static int add_running_sandbox(json_t *list, const Slot *slot, Error *error) {
    auto_connection Connection connection = CONNECTION_NONE;

    if (client_name(&connection, slot->name, error) < 0)
        return 0;
    json_t *sandbox = json_pack("{s:s,s:s,s:I}", "name", slot->name, "invocation", slot->invocation, "owner",
                                (json_int_t)slot->owner);
    if (json_array_append_new(list, sandbox) < 0)
        return error_oom(error);

    /* A sandbox whose supervisor does not answer is listed too, with fewer details. */
    int r = client_add_state(&connection, sandbox);
    if (r == -EINTR)
        return r;
    SandboxUsage usage = client_usage_of_running(slot->name, sandbox);
    set_usage(sandbox, &usage);
    return 0;
}

/* Appends the caller's sandboxes, or for root everybody's. */
static int add_running_sandboxes(json_t *list, Error *error) {
    auto_free Slot *slots = NULL;
    uid_t caller = geteuid();

    int count = slot_list(&slots);
    if (count < 0)
        return error_system(error, count, "cannot list the sandboxes");
    for (int i = 0; i < count; i++) {
        if (!slot_is_sandbox(&slots[i]))
            continue;
        if (caller != 0 && slots[i].owner != caller)
            continue;
        int r = add_running_sandbox(list, &slots[i], error);
        if (r < 0)
            return r;
    }
    return 0;
}

static int add_usage_of_paused(json_t *paused, Error *error) {
    json_t *sandbox;
    size_t i;

    if (json_array_size(paused) == 0)
        return 0;
    auto_close int store = client_open_pauses(error);
    if (store < 0)
        return store;
    json_array_foreach (paused, i, sandbox) {
        SandboxUsage usage = client_usage_of_paused(store, json_get_text(sandbox, "name", ""));
        set_usage(sandbox, &usage);
    }
    return 0;
}

int client_list_sandboxes(json_t **ret, Error *ret_warning, Error *error) {
    auto_json json_t *list = json_array(), *paused = json_array();

    int r = add_running_sandboxes(list, error);
    if (r < 0)
        return r;
    r = add_paused_sandboxes(paused, NULL, ret_warning);
    if (r >= 0)
        (void)add_usage_of_paused(paused, &(Error){0});
    if (json_array_extend(list, paused) < 0)
        return error_oom(error);
    *ret = TAKE(list);
    return 0;
}

/* A paused sandbox can outlast the record of its last run. This describes it from its snapshot, or returns
 * NULL. */
static json_t *describe_from_snapshot(const char *name, Error *error) {
    auto_json json_t *list = json_array();

    if (add_paused_sandboxes(list, name, error) < 0)
        return NULL;
    json_t *entry = json_array_get(list, 0);
    if (!entry)
        return NULL;
    Outcome paused = outcome_paused(name);
    return outcome_to_json(&paused, json_incref(entry));
}

static int read_records(Connection *connection, bool ended, json_t **ret_sandbox, json_t **ret_executions,
                        Error *error) {
    int r = client_read_run(connection, ended, ret_sandbox, error);
    if (r >= 0)
        return run_read_executions(connection->run, *ret_sandbox, ret_executions, error);
    if (!str_equal(error->reason, "paused"))
        return r;

    *ret_sandbox = describe_from_snapshot(connection->name, error);
    if (!*ret_sandbox)
        return r;
    *ret_executions = json_array();
    return 0;
}

/* `live` is what the supervisor said. It is ignored if the record shows that the sandbox has ended since. */
static void add_state(json_t *sandbox, json_t *live) {
    if (outcome_from_json(sandbox).status == STATUS_RUNNING) {
        json_object_update_missing(sandbox, live);
        return;
    }
    bool paused = str_equal(json_get_text(sandbox, "reason", ""), "paused");
    json_object_set_new(sandbox, "state", json_string(paused ? "paused" : "ended"));
}

int client_describe_sandbox(Connection *connection, json_t **ret_sandbox, json_t **ret_executions,
                            Error *error) {
    auto_json json_t *live = json_object(), *sandbox = NULL;
    SandboxUsage usage;

    int r = client_add_state(connection, live);
    bool ended = r == -ESHUTDOWN;
    r = read_records(connection, ended, &sandbox, ret_executions, error);
    if (r < 0)
        return r;
    add_state(sandbox, live);
    if (client_read_usage(connection, &usage, &(Error){0}) >= 0)
        set_usage(sandbox, &usage);
    *ret_sandbox = TAKE(sandbox);
    return 0;
}
