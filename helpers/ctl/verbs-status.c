/* `sbxctl status`. */
#include "verbs-status.h"

#include "client-list.h"
#include "client-published.h"
#include "show-labels.h"
#include "show-tenancy.h"
#include "show-values.h"
#include "sleep-status.h"
#include "verb-output.h"
#include "verbs-usage.h"
#include "verbs-volume.h"

#define EXECUTION_ROW "%-5s %-24s %-8s %-10s %-10s %-8s %s\n"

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
    if (json_get_text(traffic, "deny", NULL))
        printf("  Denied: %s\n", show(traffic, "deny").text);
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

static void print_published_ports(const json_t *ports) {
    const json_t *port;
    size_t i;

    json_array_foreach (ports, i, port)
        printf("%9s %s:%" PRIu64 " to port %" PRIu64 "%s\n", i == 0 ? "Publish:" : "",
               show(port, "address").text, json_get_number(port, "host_port", 0),
               json_get_number(port, "guest_port", 0),
               json_get_flag(port, "listening") ? "" : " (not listening; a resume tries again)");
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
    print_tenancy(sandbox);
    print_state(sandbox);
    print_labels(sandbox);
    print_machine(sandbox);
    print_volumes(sandbox);
    print_usage(json_object_get(sandbox, "usage"));
    print_traffic(json_object_get(sandbox, "traffic"));
    print_published_ports(json_object_get(sandbox, "publish"));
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
    printf("\n" EXECUTION_ROW, "ID", "STATUS", "PID", "TOOK", "CPU", "PEAK", "COMMAND");
    json_array_foreach (executions, i, execution) {
        Outcome outcome = outcome_from_json(execution);
        printf(EXECUTION_ROW, show(execution, "id").text, show_outcome(&outcome).text,
               show_count(execution, "pid").text, show_duration(execution, "duration_usec").text,
               show_duration(execution, "cpu_usec").text, show_size(execution, "memory_peak_bytes").text,
               show(execution, "command").text);
    }
}

int verb_status(const Options *options, Connection *connection, Error *error) {
    auto_json json_t *sandbox = NULL, *executions = NULL;

    int r = client_name(connection, options->operands[0], error);
    if (r < 0)
        return r;
    r = client_describe_sandbox(connection, &sandbox, &executions, error);
    if (r < 0)
        return r;
    client_add_published_ports(sandbox);
    add_sleep_terms(connection, sandbox);
    auto_json json_t *only = json_pack("[O]", sandbox);
    show_add_tenants(only);

    if (options->json) {
        if (json_object_set(sandbox, "executions", executions) < 0)
            return EXIT_SBX_FAILED;
        return print_json(sandbox);
    }
    print_sandbox(sandbox);
    print_executions(executions);
    return 0;
}
