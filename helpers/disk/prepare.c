#include "prepare.h"

#include "admit.h"
#include "file.h"
#include "job-files.h"
#include "job-volumes.h"
#include "launch-request.h"
#include "length-counter.h"
#include "network-steps.h"
#include "network.h"
#include "paths.h"
#include "plan.h"
#include "port-listeners.h"
#include "run-store.h"
#include "template.h"
#include "unit-limits.h"

/* The connection is closed before the disks are copied, because systemd composes every signal for it. */
static int plan_and_reserve(Plan *plan, const json_t *request, Error *error) {
    auto_bus sd_bus *bus = NULL;
    ON_EXIT(unit_facts_done) UnitFacts unit = {0};

    int r = manager_connect(&bus, error);
    if (r < 0)
        return r;
    r = unit_facts_read(bus, plan->spec.slot.name, &unit, error);
    if (r < 0)
        return r;
    r = plan_make(plan, request, &unit, error);
    if (r < 0)
        return r;
    /* The limits are set first, so that the child that admits the job can also check them. */
    r = limits_apply(bus, plan->spec.slot.name, json_object_get(plan->answer, "limits"), error);
    if (r < 0)
        return r;
    r = admit(bus, &plan->spec, plan->answer, error);
    if (r < 0)
        return r;
    bool is_paused = plan->spec.start_kind == START_PAUSED;
    r = port_listeners_start(bus, json_object_get(plan->answer, "listeners"), is_paused, error);
    if (r < 0)
        return r;

    const json_t *template = json_object_get(plan->answer, "template");
    if (template && plan->spec.start_kind == START_COLD)
        template_obtain(bus, &plan->spec, template, &plan->saved);
    return 0;
}

static int make_data_folder(int run, uid_t supervisor) {
    if (mkdirat(run, RUN_DATA, 0755) < 0)
        return -errno;
    auto_close int data = dir_open(run, RUN_DATA);
    if (data < 0)
        return data;
    auto_close int outcome = run_reserve(data, RUN_OUTCOME);
    if (outcome < 0)
        return outcome;
    if (fchown(outcome, supervisor, supervisor) < 0)
        return -errno;
    return posix_result(fchown(data, supervisor, supervisor));
}

static int complete_record(const Plan *plan, int run) {
    /* A pause does not reset the number of clones that a sandbox may have. */
    if (plan->spec.start_kind == START_PAUSED) {
        uint64_t earlier_clones = json_get_number(plan->saved.record, "earlier_clones", 0);
        if (counter_take(run, RUN_FORKS, earlier_clones, UINT64_MAX, /* durable= */ false) < 0)
            return -EIO;
    }
    int r = make_data_folder(run, slot_supervisor_uid(&plan->spec.slot));
    if (r < 0)
        return r;
    /* With no caller, the record is the only evidence that the job ran, so it must outlast a power cut. */
    return plan->spec.launched ? 0 : run_sync(run);
}

/* Root stores the planner's JSON, with the two facts that were settled after the plan. */
static int write_job_description(const Plan *plan) {
    const char *name = plan->spec.slot.name;
    json_t *spec = json_object_get(plan->answer, "spec");

    int r = job_write_file(name, JOB_MACHINE, 0644, json_object_get(plan->answer, "machine"));
    if (r < 0)
        return r;
    r = job_write_file(name, JOB_GRANTS, 0644, json_object_get(plan->answer, "grants"));
    if (r < 0)
        return r;
    json_t *settled =
        json_pack("{s:i,s:I}", "source", plan->spec.start_kind, "ordinal", (json_int_t)plan->spec.ordinal);
    if (json_object_update_new(spec, settled) < 0)
        return -ENOMEM;
    return job_write_file(name, JOB_SPEC, 0600, spec);
}

/* `run` is -1 for a template, which has no record. */
static int set_up(Plan *plan, const json_t *request, int run, Error *error) {
    int r = plan_and_reserve(plan, request, error);
    if (r < 0)
        return r;
    const SavedGuest *guest = spec_is_rollback(&plan->spec) ? &plan->target : &plan->saved;
    r = job_volumes_take(&plan->spec, guest, error);
    if (r < 0)
        return r;
    r = job_files_create(&plan->spec, guest, json_object_get(plan->answer, "user"), error);
    if (r >= 0 && start_is_from_used_guest(plan->spec.start_kind))
        r = saved_guest_take_use(&plan->spec, &plan->saved, SNAPSHOT_USES, error);
    if (r >= 0 && spec_is_rollback(&plan->spec))
        r = saved_guest_take_use(&plan->spec, &plan->target, TARGET_USES, error);
    if (r < 0)
        return r;

    if (run >= 0)
        r = complete_record(plan, run);
    if (r < 0)
        return error_system(error, r, "cannot make a record in " SBX_RUNS_DIR);
    r = write_job_description(plan);
    if (r < 0)
        return error_system(error, r, "cannot write to " SBX_JOBS_DIR);
    return 0;
}

static int prepare(const char *name, const char *invocation, const json_t *request, int *ret_run,
                   bool *ret_has_network, Error *error) {
    ON_EXIT(plan_done) Plan plan = {.saved = SAVED_GUEST_NONE, .target = SAVED_GUEST_NONE};
    Slot *slot = &plan.spec.slot;

    snprintf(slot->name, sizeof slot->name, "%s", name);
    snprintf(slot->invocation, sizeof slot->invocation, "%s", invocation);
    slot->owner = (uid_t)json_get_number(request, "owner", 0);
    slot->pooled = json_get_flag(request, "pooled");
    slot->for_anyone = slot->pooled && slot->owner == 0 && !json_object_get(request, "settings");
    plan.spec.launched = request != NULL;

    if (!job_is_template(name)) {
        int r = saved_guest_find_paused(&plan.spec, request, error);
        if (r < 0)
            return r;
        *ret_run = run_create(invocation, name, slot_present_owner(slot), error);
        if (*ret_run < 0)
            return *ret_run;
    }
    int r = set_up(&plan, request, *ret_run, error);
    *ret_has_network = r >= 0 && network_wanted(&plan.spec.settings);
    return r;
}

int job_prepare(const char *name, const char *invocation) {
    auto_json json_t *request = NULL;
    auto_close int run = -1;
    bool has_network = false;
    Error error = {0};
    int r;

    auto_close int request_fd = launch_request_take(name, &request);
    if (request_fd != -ENOENT)
        (void)mknod(job_path(SBX_JOBS_DIR, name, JOB_REQUESTED).text, S_IFREG | 0600, 0);
    launch_request_answer(request_fd, invocation, NULL);
    if (request_fd == -EOWNERDEAD)
        r = error_set(&error, request_fd,
                      "sbx-launch ended while this sandbox was being asked for; start it again");
    else if (request_fd < 0 && request_fd != -ENOENT)
        r = error_system(&error, request_fd, "cannot read the request");
    else
        r = prepare(name, invocation, request, &run, &has_network, &error);
    /* A template's unit has a line of its own for this. */
    if (has_network && !job_is_template(name))
        return network_step_run("up", name);
    if (r >= 0)
        return 0;

    if (r == -ENOSPC || r == -EDQUOT) {
        error_prefix(&error, r, "the host's disk is full; free some space under " SBX_STATE_DIR);
        snprintf(error.reason, sizeof error.reason, "no_space");
    }
    job_refuse(name, run, &error);
    launch_request_answer(request_fd, invocation, &error);
    return r;
}
