#include "teardown.h"

#include <net/if.h>

#include "file.h"
#include "filter-kill.h"
#include "job-files.h"
#include "journal.h"
#include "launch-request.h"
#include "network-steps.h"
#include "network.h"
#include "paths.h"
#include "reader.h"
#include "run-store.h"
#include "snapshot-store.h"
#include "space-survey.h"
#include "surplus.h"
#include "template.h"
#include "unit-limits.h"
#include "verdict.h"

static bool became_ready(sd_bus *bus, const char *unit) {
    uint64_t begun, ready;
    Error ignored = {0};

    if (unit_number(bus, unit, "Unit", "InactiveExitTimestampMonotonic", &begun, &ignored) < 0)
        return false;
    if (unit_number(bus, unit, "Unit", "ActiveEnterTimestampMonotonic", &ready, &ignored) < 0)
        return false;
    return ready >= begun;
}

/* The caller may never come back, and sbx-launch may have been killed, so the unit would stay failed for
 * ever. ResetFailedUnit also works on a unit that is still stopping. */
static void reset_failed_unit(const char *name) {
    JobPath unit = job_unit(name);
    auto_bus sd_bus *bus = NULL;
    Error ignored = {0};

    if (str_equal(getenv("SERVICE_RESULT") ?: "", "success"))
        return;
    bool was_requested = access(job_path(SBX_JOBS_DIR, name, JOB_REQUESTED).text, F_OK) == 0;
    bool has_job_file = faccessat(AT_FDCWD, job_file(name).text, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
    if (!was_requested || has_job_file)
        return;
    if (manager_connect(&bus, &ignored) < 0)
        return;
    /* After the reset, systemd would report a start that has failed as done. A stop cancels it first. */
    if (!became_ready(bus, unit.text) &&
        manager_call(bus, "StopUnit", NULL, &ignored, "ss", unit.text, "replace") < 0)
        return;
    (void)manager_call(bus, "ResetFailedUnit", NULL, &ignored, "s", unit.text);
}

/* If the image was rebuilt or removed meanwhile, this job may be the last to pin the old version. */
static void release_image(const char *name) {
    if (unlink(job_path(SBX_JOBS_DIR, name, JOB_IMAGE).text) == 0)
        (void)image_collect(SBX_IMAGES_DIR, SBX_JOBS_DIR);
}

static void remove_templates(const json_t *keys) {
    for (size_t i = 0; i < json_array_size(keys); i++) {
        const char *key = json_string_value(json_array_get(keys, i));
        if (key && template_key_valid(key))
            (void)remove_tree(AT_FDCWD, template_path(key).text);
    }
}

static void remove_surplus(const json_t *survey) {
    auto_json json_t *found = NULL;
    Error ignored = {0};

    remove_templates(json_object_get(survey, "templates"));

    uint64_t cost = json_get_number(survey, "run_cost", 0);
    uint64_t room = json_get_number(survey, "runs_room", UINT64_MAX);
    bool is_due = runs_count_growth(SBX_RUNS_DIR, cost, json_get_number(survey, "runs_step", 0));
    if (!is_due)
        return;
    if (reader_call(surplus_find_runs, &room, &found, &ignored) >= 0)
        runs_remove(SBX_RUNS_DIR, json_object_get(found, "runs"));
}

static void report_filter_kill(const char *name) {
    auto_json json_t *found = NULL;

    if (faccessat(AT_FDCWD, saves_path(name, MARK_FILTER_KILL).text, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
        return;
    (void)reader_call(filter_kill_find_call, (void *)name, &found, &(Error){0});
    journal_log_filter_kill(json_get_text(found, "call", ""));
}

int job_tear_down(const char *name, const char *invocation) {
    auto_json json_t *info = NULL, *report = NULL;
    auto_close int cgroup = job_open_cgroup(name, &(Error){0});
    auto_close int run = run_find(name, invocation, 0, &info);
    bool paused = false;

    if (cgroup >= 0)
        (void)file_write(cgroup, VMM_CGROUP "/cgroup.kill", "1");
    (void)unlink(job_path(SBX_POOL_DIR, name, "").text);
    if (if_nametoindex(NETWORK_UPLINK) != 0)
        (void)network_step_run("down", name);
    report_filter_kill(name);
    if (job_is_template(name))
        template_discard_draft(name);
    else
        paused = saved_guest_release(name, invocation);

    /* The disks go before the verdict is written, to make room for it on a full file system. */
    int r = job_files_remove(name);
    if (r < 0)
        journal_log(EVENT_WARNING, LOG_ERR, NULL, "Cannot remove the job's folder in " SBX_JAILS_DIR ": %s",
                    strerror(-r));
    limits_release(name);
    release_image(name);
    Release release = verdict_find_reason(name, invocation, cgroup);
    (void)reader_call(release_describe, &release, &report, &(Error){0});
    if (!job_is_template(name))
        verdict_write(&release, report, run, paused);
    /* A member of the pool that was never handed out leaves no record. */
    if (json_get_number(info, "owner", 0) == NO_OWNER) {
        auto_close int runs = dir_open(run, "..");
        (void)remove_tree(runs, invocation);
    }
    remove_surplus(report);
    reset_failed_unit(name);
    launch_request_remove_stale(name);
    return r;
}

int jobs_sweep(void) {
    auto_close int lock = slot_lock();
    if (lock < 0)
        return lock;
    job_files_sweep();
    snapshots_sweep();
    fd_close(&lock);
    launch_requests_sweep();
    return image_collect(SBX_IMAGES_DIR, SBX_JOBS_DIR);
}

int jobs_survey_space(char *request) {
    auto_json json_t *survey = NULL;
    Error error = {0};

    int r = reader_call(space_survey, request, &survey, &error);
    if (r < 0) {
        say("%s", error.message);
        return r;
    }
    remove_templates(json_object_get(survey, "templates"));
    if (json_object_get(survey, "runs"))
        runs_remove(SBX_RUNS_DIR, json_object_get(survey, "runs"));
    return json_print(survey);
}
