/* Describes the sandbox's start, its live state and its ending. */
#include "reporting.h"

#include <systemd/sd-daemon.h>

#include "agent-features.h"
#include "client-results.h"
#include "execution-record.h"
#include "expiry.h"
#include "format.h"
#include "grants.h"
#include "guest-identity.h"
#include "guest-network.h"
#include "guest-ports.h"
#include "guest-volumes.h"
#include "journal.h"
#include "lifecycle.h"
#include "main-command.h"
#include "network.h"
#include "owning-client.h"
#include "sandbox-labels.h"
#include "sandbox-spec.h"
#include "sleep.h"
#include "usage-total.h"

/* What became of the results. It is NULL until the owning client has said. */
static json_t *results;

bool report_job_file_is_missing(void) {
    const Spec *spec = sandbox_spec();

    return !spec->launched && !spec->has_job_file && spec->start_kind != START_PAUSED;
}

/* Whether it shares its random state with other clones of the same origin. */
static bool is_identical_clone(void) {
    return guest_identity_rewrite() != REWRITE_ALL;
}

/* The start */

static const char *describe_start(void) {
    if (spec_boots(sandbox_spec()))
        return "Booted";
    switch (sandbox_spec()->start_kind) {
    case START_COLD:
        return "Booted";
    case START_TEMPLATE:
    case START_SNAPSHOT:
        return "Restored";
    case START_FORK:
        return "Forked";
    case START_PAUSED:
        return "Resumed";
    }
    return "Started";
}

static const char *describe_source(void) {
    const Spec *spec = sandbox_spec();

    return spec_is_rollback(spec) ? "rollback" : start_kind_name(spec->start_kind);
}

static const char *describe_reach(void) {
    if (setting_text(KEY_ALLOW))
        return setting_text(KEY_ALLOW);
    return str_equal(setting_text(KEY_NETWORK), "public") ? "the internet" : "nothing";
}

static void add_start_fields(Fields *fields, usec_t current) {
    const Milestones *at = lifecycle_milestones();
    const Spec *spec = sandbox_spec();
    uint32_t subnet = guest_network_subnet();
    auto_free char *labels = sandbox_labels_text();

    fields_add(fields, "SBX_IMAGE", setting_text(KEY_IMAGE));
    fields_add(fields, "SBX_VMM", spec->vmm->name);
    fields_add_number(fields, "SBX_VMM_UID", sandbox_machine()->uid);
    fields_add_number(fields, "SBX_OWNER", spec->slot.owner);
    fields_add_number(fields, "SBX_EMULATED", sandbox_machine()->emulated);
    fields_add_number(fields, "SBX_SPAWN_USEC", at->vmm_spawned - at->started);
    fields_add_number(fields, "SBX_BOOT_USEC", at->identified - at->vmm_spawned);
    fields_add_number(fields, "SBX_CLAIM_USEC", current - at->identified);
    fields_add(fields, "SBX_ORIGIN", describe_source());
    fields_add_number(fields, "SBX_IDENTICAL", is_identical_clone());
    if (spec->ordinal > 0) {
        fields_add(fields, "SBX_PARENT", spec->parent);
        fields_add_number(fields, "SBX_ORDINAL", spec->ordinal);
    }
    fields_add(fields, "SBX_NETWORK", setting_text(KEY_NETWORK));
    fields_add(fields, "SBX_ALLOW", setting_text(KEY_ALLOW));
    fields_add(fields, "SBX_DENY", setting_text(KEY_DENY));
    fields_add(fields, "SBX_LABELS", labels);
    fields_add(fields, "SBX_GRANTS", setting_text(KEY_GRANT));
    if (subnet != 0)
        fields_add(fields, "SBX_ADDRESS", format_address(subnet_guest(subnet)).text);
}

static void log_start_warnings(void) {
    const char *also_shared = guest_identity_rewrite() == REWRITE_NOTHING ? ", names and clock" : "";
    uint64_t not_reseeded = guest_identity_not_reseeded_count();

    if (is_identical_clone())
        journal_log(EVENT_WARNING, LOG_NOTICE, NULL,
                    "This clone is identical: it shares its random state%s with others of the same origin.",
                    also_shared);
    if (not_reseeded > 0)
        journal_log(EVENT_WARNING, LOG_NOTICE, NULL,
                    "%" PRIu64 " of its processes were not reseeded; sbxctl status names them.",
                    not_reseeded);
    if (sandbox_machine()->emulated)
        journal_log(EVENT_WARNING, LOG_WARNING, NULL, EMULATION_NOTE " (Emulate=yes)");
    if (sandbox_spec()->has_unmasked_cpu)
        journal_log(EVENT_WARNING, LOG_NOTICE, NULL,
                    "This guest was saved before sbx hid nested virtualization and the performance counters, "
                    "and keeps them if this host's KVM offers them; see sbxctl doctor.");
    if (report_job_file_is_missing())
        journal_log(EVENT_WARNING, LOG_NOTICE, NULL,
                    "No job file was found at %s, so this is a default sandbox that runs nothing by itself.",
                    job_file(sandbox_name()).text);
}

void report_started(void) {
    const Spec *spec = sandbox_spec();
    usec_t current = now(CLOCK_MONOTONIC);
    usec_t duration = current - lifecycle_milestones()->started;
    char parent[NAME_LENGTH_MAX + 48] = "", network[352] = "no network";
    Fields fields = {0};

    if (spec->ordinal > 0)
        snprintf(parent, sizeof parent, ", as clone %" PRIu64 " of %s,", spec->ordinal, spec->parent);
    if (spec_is_rollback(spec))
        snprintf(parent, sizeof parent, ", rolled back to %s,", spec->parent);
    if (sandbox_machine()->has_network)
        snprintf(network, sizeof network, "a network that reaches %.300s", describe_reach());
    add_start_fields(&fields, current);
    journal_log(
        EVENT_STARTED, LOG_INFO, &fields, "%s the image %s%s on %s in %s, with %s vCPU, %s of memory and %s.",
        describe_start(), setting_text(KEY_IMAGE), parent, spec->vmm->name, format_time(duration).text,
        format_milli(setting_number(KEY_VCPUS)).text, format_size(sandbox_machine()->memory).text, network);
    log_start_warnings();
}

/* The live state */

static json_t *describe_grants(void) {
    auto_strv char **grants = NULL;

    /* sbx-disk has checked the text. */
    (void)grants_parse(setting_text(KEY_GRANT), &grants, &(Error){0});
    return json_from_strv(grants);
}

/* The members that both the status and the record of the ending have. */
static json_t *describe_sandbox(void) {
    const Spec *spec = sandbox_spec();
    bool is_clone = spec->ordinal > 0;

    /* clang-format off */
    json_t *sandbox = json_pack("{s:s,s:s,s:b,s:f,s:I,s:I,s:s,s:s,s:s?,s:o?,s:b,s:b}",
        "image", setting_text(KEY_IMAGE),
        "vmm", spec->vmm->name,
        "emulated", sandbox_machine()->emulated,
        "vcpus", (double)setting_number(KEY_VCPUS) / 1000,
        "memory_bytes", (json_int_t)sandbox_machine()->memory,
        "disk_bytes", (json_int_t)setting_number(KEY_DISK),
        "network", guest_network_kind(),
        "source", describe_source(),
        "parent", is_clone || spec_is_rollback(spec) ? spec->parent : NULL,
        "ordinal", is_clone ? json_integer((json_int_t)spec->ordinal) : NULL,
        "identical", is_identical_clone(),
        "has_secrets", spec->has_secrets);
    /* clang-format on */
    guest_identity_describe(sandbox);
    guest_volumes_describe(sandbox);
    sleep_describe(sandbox);
    json_object_set_new(sandbox, "traffic", guest_network_describe());
    json_object_set_new(sandbox, "grants", describe_grants());
    return sandbox;
}

/* Null stands for no limit. */
static json_t *time_limit_to_json(usec_t time) {
    if (time == FOREVER)
        return json_null();
    return json_integer((json_int_t)MIN(time, INT64_MAX));
}

static const char *public_state_name(void) {
    if (lifecycle_is_ending())
        return str_equal(lifecycle_ending()->why.reason, "paused") ? "paused" : "stopping";
    return lifecycle_state() == STATE_RUNNING ? "running" : "starting";
}

json_t *report_status(void) {
    usec_t current = now(CLOCK_MONOTONIC);
    json_t *status = describe_sandbox();

    /* clang-format off */
    json_t *live = json_pack("{s:s,s:I,s:o,s:o,s:o,s:i,s:b,s:o}",
        "state", public_state_name(),
        "uptime_usec", (json_int_t)(current - lifecycle_milestones()->started),
        "ttl_left_usec", time_limit_to_json(time_until(expiry_deadline(), current)),
        "idle_usec", time_limit_to_json(setting_number(KEY_IDLE)),
        "timeout_usec", time_limit_to_json(setting_number(KEY_TIMEOUT)),
        "running", (int)execution_running_count(),
        "job_file_missing", report_job_file_is_missing(),
        "agent_features", agent_features_to_json());
    /* clang-format on */
    json_object_update_new(status, live);
    json_object_set_new(status, "port_connections", json_integer(guest_ports_count()));
    usage_total_describe(status);
    sandbox_labels_describe(status);
    return status;
}

/* The ending */

/* The report is rebuilt from the members that are known, so that a client cannot fill the record. */
void report_results(const json_t *report) {
    bool complete = json_get_flag(report, "complete"), salvaged = json_get_flag(report, "salvaged");
    const char *text = json_get_text(report, "message", "");
    uint64_t files = json_get_number(report, "files", 0);
    char message[1024];
    Fields fields = {0};

    text_escape(message, sizeof message, text, strlen(text));
    json_decref(results);
    /* clang-format off */
    results = json_pack("{s:b,s:b,s:I,s:I,s:I,s:s}",
        "complete", complete,
        "salvaged", salvaged,
        "files", (json_int_t)files,
        "bytes", (json_int_t)json_get_number(report, "bytes", 0),
        "skipped", (json_int_t)json_get_number(report, "skipped", 0),
        "message", message);
    /* clang-format on */
    results_copy_deletions(report, results);
    fields_add_number(&fields, "SBX_FILES", files);
    fields_add_number(&fields, "SBX_SALVAGED", salvaged);
    journal_log(EVENT_RESULTS, complete ? LOG_INFO : LOG_ERR, &fields, "%s", message);
}

static void report_results_as_lost(void) {
    auto_json json_t *report = json_pack(
        "{s:s}", "message", "The results were not fetched: the process that was to write them went away.");

    report_results(report);
}

static const Outcome *final_outcome(void) {
    return main_command_has_ended() ? main_command_outcome() : lifecycle_ending();
}

void report_write_outcome(void) {
    int guest_errno = main_command_has_ended() ? main_command_errno() : lifecycle_ending_errno();
    auto_json json_t *record = outcome_to_json(final_outcome(), describe_sandbox());

    agent_errno_to_json(record, guest_errno);
    if (results)
        json_object_set(record, "results", results);
    (void)run_write(sandbox_files()->run_data, RUN_OUTCOME, record);
}

/* Whether that is how a sandbox with no main command is expected to end. */
static bool is_ordinary_ending(const Outcome *outcome) {
    static const char *const reasons[] = {"stopped", "ttl", "idle", "paused"};

    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        if (str_equal(outcome->why.reason, reasons[i]))
            return true;
    return false;
}

static int template_exit_code(const Outcome *outcome) {
    /* A rehearsal has proved the template once its command was tried, even if the image cannot run that. */
    if (main_command_has_ended() && outcome->status != STATUS_VANISHED)
        return EXIT_SUCCESS;
    return outcome->status == STATUS_EXITED ? EXIT_SUCCESS : EXIT_SBX_FAILED;
}

/* The exit code decides whether systemd counts the unit as failed. */
static int sandbox_exit_code(const Outcome *outcome) {
    const Spec *spec = sandbox_spec();

    /* A caller reads the outcome in the record, and no user may leave failed units to pile up in systemd. */
    bool has_caller = spec->launched || spec->slot.owner != 0;
    if (has_caller && lifecycle_milestones()->identified > 0)
        return EXIT_SUCCESS;

    int code = outcome_exit_code(outcome);
    bool is_kept = str_equal(outcome->why.reason, "paused");
    if (is_kept || (!sandbox_is_for_one_command() && is_ordinary_ending(outcome)))
        code = EXIT_SUCCESS;
    if (code == EXIT_SUCCESS && guest_volumes_flush_failed())
        return EXIT_SBX_FAILED;
    if (code == EXIT_SUCCESS && results && !json_get_flag(results, "complete"))
        return EXIT_SBX_FAILED;
    return code;
}

int report_ending(void) {
    const Outcome *outcome = final_outcome();
    const char *status = status_name(outcome->status), *reason = outcome->why.reason;

    if (owning_client_wants_results() && lifecycle_was_claimed() && !results)
        report_results_as_lost();
    journal_log_outcome(EVENT_ENDED, NULL, "Ended", outcome);
    report_write_outcome();
    if (sleep_is_saving() && str_equal(reason, "paused"))
        (void)sd_notify(0, "STATUS=Asleep; starting the unit wakes it. See sbx.sleep(7).");
    else if (reason[0] != '\0')
        (void)sd_notifyf(0, "STATUS=Ended: %s (%s).", status, reason);
    else
        (void)sd_notifyf(0, "STATUS=Ended: %s.", status);

    if (sandbox_is_template())
        return template_exit_code(outcome);
    return sandbox_exit_code(outcome);
}

void reporting_done(void) {
    json_decref(TAKE(results));
}
