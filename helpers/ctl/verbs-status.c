/* `sbxctl list` and `sbxctl status`. */
#include "verbs-status.h"

#include "client-launch.h"
#include "client-snapshot.h"
#include "show-values.h"
#include "sleep-status.h"
#include "verb-output.h"

#define SANDBOX_ROW "%-*s  %-9s %-10s %-10s %-7s %-10s %-10s %s\n"
#define EXECUTION_ROW "%-5s %-24s %-10s %s\n"

/* Turns the description of a paused sandbox's snapshot into an entry of the list. */
static json_t *describe_paused(const json_t *info) {
    const json_t *settings = json_object_get(json_object_get(info, "machine"), "settings");
    json_int_t memory = strtoll(json_get_text(settings, "Memory", ""), NULL, 10);

    /* clang-format off */
    return json_pack("{s:s,s:s,s:O*,s:s,s:I,s:O*,s:O*,s:O*}",
                     "name", json_get_text(info, "name", ""),
                     "state", "paused",
                     "owner", json_object_get(info, "owner"),
                     "image", json_get_text(settings, "Image", "-"),
                     "memory_bytes", memory,
                     "paused_usec", json_object_get(info, "created_usec"),
                     "sleep", json_object_get(info, "sleep"),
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
    return r == -EINTR ? r : 0;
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

static void print_sandbox_table(const json_t *list) {
    int name_width = name_column_width(list);
    const json_t *sandbox;
    size_t i;

    printf(SANDBOX_ROW, name_width, "NAME", "STATE", "OWNER", "IMAGE", "MEMORY", "UP", "TTL LEFT",
           "COMMANDS");
    json_array_foreach (list, i, sandbox) {
        Formatted commands = format_count(json_get_number(sandbox, "running", 0));
        printf(SANDBOX_ROW, name_width, show(sandbox, "name").text, show(sandbox, "state").text,
               show_owner(sandbox).text, show(sandbox, "image").text, show_size(sandbox, "memory_bytes").text,
               show_duration(sandbox, "uptime_usec").text, show_duration(sandbox, "ttl_left_usec").text,
               commands.text);
    }
}

int verb_list(const Options *options, Connection *connection, Error *error) {
    auto_json json_t *list = json_array();

    int r = add_running_sandboxes(list, error);
    if (r < 0)
        return r;
    /* Only the paused sandboxes need sbx-launch. The running ones are worth listing even if it is down. */
    r = add_paused_sandboxes(list, NULL, error);
    if (r < 0)
        say("paused sandboxes are left out: %s", error->message);

    if (options->json)
        return print_json(list);
    print_sandbox_table(list);
    return 0;
}

static void print_state(const json_t *sandbox) {
    Outcome outcome = outcome_from_json(sandbox);

    if (outcome.status == STATUS_RUNNING) {
        printf("   State: %s, for %s\n", show(sandbox, "state").text,
               show_duration(sandbox, "uptime_usec").text);
        print_time_limits(sandbox);
    } else if (str_equal(outcome.why.reason, "paused"))
        print_paused_state(sandbox);
    else {
        printf("   State: ended: %s\n", show_outcome(&outcome).text);
        printf("          %s\n", outcome.why.message);
    }
}

static void print_machine(const json_t *sandbox) {
    if (!json_object_get(sandbox, "vmm"))
        return;
    double vcpus = json_number_value(json_object_get(sandbox, "vcpus"));
    printf(" Machine: image %s on %s, %g vCPU, %s of memory, disks of %s, network %s\n",
           show(sandbox, "image").text, show(sandbox, "vmm").text, vcpus,
           show_size(sandbox, "memory_bytes").text, show_size(sandbox, "disk_bytes").text,
           show(sandbox, "network").text);
}

static void print_traffic(const json_t *traffic) {
    const json_t *refusal;
    size_t i;

    if (!json_is_object(traffic))
        return;
    Formatted bandwidth = format_rate(json_get_number(traffic, "bandwidth_bits", FOREVER));
    printf(" Network: %s, at most %s; received %s, sent %s, %" PRIu64 " refused\n",
           show(traffic, "address").text, bandwidth.text, show_size(traffic, "received_bytes").text,
           show_size(traffic, "sent_bytes").text, json_get_number(traffic, "refusals", 0));
    if (json_get_text(traffic, "allow", NULL))
        printf(" Allowed: %s\n", show(traffic, "allow").text);
    json_array_foreach (json_object_get(traffic, "refused"), i, refusal)
        printf("%9s %s (%s, %" PRIu64 "x)\n", i == 0 ? "Refused:" : "", show(refusal, "destination").text,
               show(refusal, "reason").text, json_get_number(refusal, "count", 0));
}

static void print_grants(const json_t *grants) {
    const json_t *grant;
    size_t i;

    json_array_foreach (grants, i, grant)
        printf("%9s %s\n", i == 0 ? "Granted:" : "", show_text(json_string_value(grant)).text);
}

static void print_clone_details(const json_t *sandbox) {
    const json_t *process;
    size_t i;

    uint64_t ordinal = json_get_number(sandbox, "ordinal", 0);
    if (ordinal > 0) {
        bool identical = json_get_flag(sandbox, "identical");
        bool forked = str_equal(json_get_text(sandbox, "source", ""), "fork");
        printf("  Origin: %sclone %" PRIu64 " of the %s %s\n", identical ? "identical " : "", ordinal,
               forked ? "sandbox" : "snapshot", show(sandbox, "parent").text);
    }
    json_array_foreach (json_object_get(sandbox, "not_reseeded"), i, process)
        printf("%9s %s[%" PRIu64 "] was not reseeded\n", i == 0 ? "Shared:" : "", show(process, "name").text,
               json_get_number(process, "pid", 0));
}

static void print_sandbox(const json_t *sandbox) {
    const json_t *results = json_object_get(sandbox, "results");
    Shown name = show(sandbox, "name");

    printf("    Name: %s (%s)\n", name.text, job_unit(name.text).text);
    printf("   Owner: %s\n", show_owner(sandbox).text);
    print_state(sandbox);
    print_machine(sandbox);
    print_traffic(json_object_get(sandbox, "traffic"));
    print_grants(json_object_get(sandbox, "grants"));
    print_clone_details(sandbox);
    if (results)
        printf(" Results: %s\n", show(results, "message").text);
    if (json_get_flag(sandbox, "emulated"))
        puts(" Warning: The CPU is emulated, which is no security boundary.");
    if (json_get_flag(sandbox, "job_file_missing"))
        printf("    Note: No job file was found at %s.\n", job_file(name.text).text);
}

static void print_executions(const json_t *executions) {
    const json_t *execution;
    size_t i;

    if (json_array_size(executions) == 0)
        return;
    printf("\n" EXECUTION_ROW, "ID", "STATUS", "TOOK", "COMMAND");
    json_array_foreach (executions, i, execution) {
        Outcome outcome = outcome_from_json(execution);
        printf(EXECUTION_ROW, show(execution, "id").text, show_outcome(&outcome).text,
               show_duration(execution, "duration_usec").text, show(execution, "command").text);
    }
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

int verb_status(const Options *options, Connection *connection, Error *error) {
    auto_json json_t *live = json_object(), *sandbox = NULL, *executions = NULL;

    int r = client_name(connection, options->operands[0], error);
    if (r < 0)
        return r;
    r = client_add_state(connection, live);
    bool ended = r == -ESHUTDOWN;
    r = read_records(connection, ended, &sandbox, &executions, error);
    if (r < 0)
        return r;
    add_state(sandbox, live);
    add_sleep_terms(connection, sandbox);

    if (options->json) {
        if (json_object_set(sandbox, "executions", executions) < 0)
            return EXIT_SBX_FAILED;
        return print_json(sandbox);
    }
    print_sandbox(sandbox);
    print_executions(executions);
    return 0;
}
