#include "verdict.h"

#include "file.h"
#include "journal.h"
#include "paths.h"
#include "reader.h"
#include "release-report.h"
#include "run-store.h"
#include "slot.h"
#include "usage.h"

static bool exists(int dir, const char *path) {
    return faccessat(dir, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

/* Works out the ending from what systemd and the kernel saw. */
static Outcome infer_outcome(bool supervised, int cgroup, const char *result) {
    uint64_t kills = 0;

    (void)file_read_counter(cgroup, "memory.events", "oom_kill ", &kills);
    if (kills > 0 || str_equal(result, "oom-kill"))
        return outcome_vanished("host_oom", "the host ran out of memory for it and killed it");
    if (!supervised)
        return outcome_new(
            STATUS_FAILED, "boot_failed",
            "The start was cut short (systemd's result: %s). The code never ran; start the sandbox again.",
            result);
    if (str_equal(result, "success") || str_equal(result, "timeout"))
        return outcome_vanished("stopped", "systemd stopped it");
    return outcome_vanished("vm_died", "its supervisor on the host was killed");
}

static void log_release(int cgroup, const char *result, json_t *verdict) {
    auto_json json_t *report = NULL;
    Fields fields = {0};

    for (size_t i = 0; i < USAGE_COUNTER_COUNT; i++) {
        uint64_t value;
        if (file_read_counter(cgroup, usage_figures[i].file, usage_figures[i].key, &value) < 0)
            continue;
        fields_add_number(&fields, usage_figures[i].journal_field, value);
        json_object_set_new(verdict, usage_figures[i].member, json_integer((json_int_t)value));
    }
    fields_add(&fields, "SBX_SERVICE_RESULT", result);
    (void)reader_call(release_describe, verdict, &report, &(Error){0});
    journal_log(EVENT_RELEASED, LOG_INFO, &fields, "%s", json_get_text(report, "message", "Released."));
}

void verdict_write(const char *name, int run, int cgroup, bool paused) {
    const char *result = getenv("SERVICE_RESULT") ?: "unknown";
    auto_json json_t *verdict =
        json_pack("{s:s,s:I}", "service_result", result, "ended_usec", (json_int_t)now(CLOCK_REALTIME));
    auto_json json_t *refusal = NULL;

    /* On a full disk, the refusal did not reach the record. The verdict has room set aside. */
    (void)job_read_file(name, JOB_REFUSED, &refusal);
    if (refusal && !exists(run, RUN_REFUSAL))
        json_object_update(verdict, refusal);

    /* Root checks that the supervisor's outcome exists, and never reads it. A supervisor that exited by
     * itself has told the journal, even if it could not write the file. */
    bool supervised = exists(AT_FDCWD, job_path(SBX_JOBS_DIR, name, JOB_CONTROL).text);
    bool supervisor_exited = supervised && str_equal(getenv("EXIT_CODE") ?: "", "exited");
    if (!refusal && !supervisor_exited && !exists(run, RUN_DATA "/" RUN_OUTCOME)) {
        Outcome outcome = paused ? outcome_paused(name) : infer_outcome(supervised, cgroup, result);
        verdict = outcome_to_json(&outcome, verdict);
        journal_log_outcome(EVENT_ENDED, NULL, "Ended", &outcome);
    }
    log_release(cgroup, result, verdict);
    if (run < 0)
        return;

    /* systemd-tmpfiles removes each file by its own age, which for a long run must count from the end. */
    (void)utimensat(run, RUN_INFO, NULL, AT_SYMLINK_NOFOLLOW);
    (void)run_write(run, RUN_VERDICT, verdict);
    if (!exists(AT_FDCWD, job_path(SBX_JOBS_DIR, name, JOB_REQUESTED).text))
        (void)run_sync(run);
}
