#include "verdict.h"

#include "file.h"
#include "journal.h"
#include "paths.h"
#include "run-store.h"
#include "slot.h"
#include "usage.h"

#define UNEXPLAINED_ENDING                                                                                   \
    "The sandbox is gone, and the host could record only the reason. Start a new sandbox."

static bool exists(int dir, const char *path) {
    return faccessat(dir, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool was_supervised(const char *name) {
    return exists(AT_FDCWD, job_path(SBX_JOBS_DIR, name, JOB_CONTROL).text);
}

static bool had_oom_kill(int cgroup) {
    auto_free char *events = NULL;

    if (file_read(cgroup, "memory.events", 4 * KIB, &events, NULL) < 0)
        return false;
    return strstr(events, "\noom_kill ") && !strstr(events, "\noom_kill 0\n");
}

Release verdict_find_reason(const char *name, const char *invocation, int cgroup) {
    const char *result = getenv("SERVICE_RESULT") ?: "unknown";
    const char *reason = "vm_died";

    if (had_oom_kill(cgroup) || str_equal(result, "oom-kill"))
        reason = "host_oom";
    else if (!was_supervised(name))
        reason = "boot_failed";
    else if (str_equal(result, "success") || str_equal(result, "timeout"))
        reason = "stopped";
    return (Release){name, invocation, result, reason};
}

/* The child gives only the words, so it can change neither the status nor the reason. */
static Outcome inferred_outcome(const Release *release, const json_t *report) {
    Status status = str_equal(release->reason, "boot_failed") ? STATUS_FAILED : STATUS_VANISHED;

    return outcome_new(status, release->reason, "%s",
                       json_get_text(report, "explanation", UNEXPLAINED_ENDING));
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

void verdict_write(const Release *release, const json_t *report, int run, bool paused) {
    const char *name = release->job, *result = release->service_result;
    auto_json json_t *verdict =
        json_pack("{s:s,s:I}", "service_result", result, "ended_usec", (json_int_t)now(CLOCK_REALTIME));
    auto_json json_t *refusal = NULL;

    /* On a full disk, the refusal did not reach the record. The verdict has room set aside. */
    (void)job_read_file(name, JOB_REFUSED, &refusal);
    if (refusal && !exists(run, RUN_REFUSAL))
        json_object_update(verdict, refusal);

    /* Root checks that the supervisor's outcome exists, and never reads it. A supervisor that exited by
     * itself has told the journal, even if it could not write the file. */
    bool supervisor_exited = was_supervised(name) && str_equal(getenv("EXIT_CODE") ?: "", "exited");
    if (!refusal && !supervisor_exited && !exists(run, RUN_DATA "/" RUN_OUTCOME)) {
        Outcome outcome = paused ? outcome_paused(name) : inferred_outcome(release, report);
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
