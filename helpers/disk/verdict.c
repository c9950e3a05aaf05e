#include "verdict.h"

#include "file.h"
#include "journal.h"
#include "paths.h"
#include "reader.h"
#include "release-report.h"
#include "run-store.h"
#include "slot.h"
#include "usage.h"

#define UNEXPLAINED_ENDING "The sandbox is gone, and the host could not find out why. Start a new sandbox."

static bool exists(int dir, const char *path) {
    return faccessat(dir, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

/* Root chooses the status, so that a subverted child cannot say that the command has exited. */
static Outcome reported_outcome(const json_t *report) {
    const char *reason = json_get_text(report, "reason", "vm_died");
    Status status = str_equal(reason, "boot_failed") ? STATUS_FAILED : STATUS_VANISHED;

    return outcome_new(status, reason, "%s", json_get_text(report, "explanation", UNEXPLAINED_ENDING));
}

static void log_release(const json_t *report, const char *result, json_t *verdict) {
    Fields fields = {0};

    for (size_t i = 0; i < USAGE_COUNTER_COUNT; i++) {
        json_t *value = json_object_get(report, usage_figures[i].member);
        if (!json_is_integer(value))
            continue;
        fields_add_number(&fields, usage_figures[i].journal_field, (uint64_t)json_integer_value(value));
        json_object_set(verdict, usage_figures[i].member, value);
    }
    fields_add(&fields, "SBX_SERVICE_RESULT", result);
    journal_log(EVENT_RELEASED, LOG_INFO, &fields, "%s", json_get_text(report, "message", "Released."));
}

void verdict_write(const char *name, int run, bool paused) {
    const char *result = getenv("SERVICE_RESULT") ?: "unknown";
    auto_json json_t *verdict =
        json_pack("{s:s,s:I}", "service_result", result, "ended_usec", (json_int_t)now(CLOCK_REALTIME));
    auto_json json_t *refusal = NULL, *report = NULL;

    bool supervised = exists(AT_FDCWD, job_path(SBX_JOBS_DIR, name, JOB_CONTROL).text);
    (void)reader_call(release_describe, &(Release){name, result, supervised}, &report, &(Error){0});

    /* On a full disk, the refusal did not reach the record. The verdict has room set aside. */
    (void)job_read_file(name, JOB_REFUSED, &refusal);
    if (refusal && !exists(run, RUN_REFUSAL))
        json_object_update(verdict, refusal);

    /* Root checks that the supervisor's outcome exists, and never reads it. A supervisor that exited by
     * itself has told the journal, even if it could not write the file. */
    bool supervisor_exited = supervised && str_equal(getenv("EXIT_CODE") ?: "", "exited");
    if (!refusal && !supervisor_exited && !exists(run, RUN_DATA "/" RUN_OUTCOME)) {
        Outcome outcome = paused ? outcome_paused(name) : reported_outcome(report);
        verdict = outcome_to_json(&outcome, verdict);
        journal_log_outcome(EVENT_ENDED, NULL, "Ended", &outcome);
    }
    log_release(report, result, verdict);
    if (run < 0)
        return;

    /* systemd-tmpfiles removes each file by its own age, which for a long run must count from the end. */
    (void)utimensat(run, RUN_INFO, NULL, AT_SYMLINK_NOFOLLOW);
    (void)run_write(run, RUN_VERDICT, verdict);
    if (!exists(AT_FDCWD, job_path(SBX_JOBS_DIR, name, JOB_REQUESTED).text))
        (void)run_sync(run);
}
