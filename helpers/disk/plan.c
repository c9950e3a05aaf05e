#include "plan.h"

#include "file.h"
#include "journal.h"
#include "paths.h"
#include "planner.h"
#include "reader.h"
#include "snapshot-store.h"
#include "storage.h"

#define PLAN_TRIES_MAX 3

void plan_done(Plan *plan) {
    spec_done(&plan->spec);
    saved_guest_done(&plan->saved);
    saved_guest_done(&plan->target);
    json_decref(TAKE(plan->answer));
}

/* The planner has parsed a caller's text, so it could have been subverted. It must not be able to make root
 * read or write a folder on that caller's behalf, or resume a sandbox that root did not mean to. */
static bool stays_within_request(const Spec *planned, const Spec *given) {
    const Setting *of = planned->settings.of;

    bool is_template = job_is_template(given->slot.name);
    bool is_for_a_caller = is_template || given->launched || given->slot.owner != 0;
    if (is_for_a_caller && (of[KEY_WORKSPACE].text || of[KEY_RESULTS].text))
        return false;
    /* All users share a template, so it runs no command and comes from no snapshot or built image. */
    if (is_template && (of[KEY_EXEC].list || planned->start_kind != START_COLD || planned->boots_built_image))
        return false;
    if ((given->start_kind == START_PAUSED) != (planned->start_kind == START_PAUSED))
        return false;
    return planned->launched == given->launched;
}

/* Root resolves the image's name for itself, so that the planner cannot choose a folder. */
static int pin_image(const Spec *spec, const char *name, Error *error) {
    char link[PATH_MAX], version[PATH_MAX] = "";

    snprintf(link, sizeof link, SBX_IMAGES_DIR "/%s", name);
    if (!name_valid(name) || !realpath(link, version) || !str_equal(version, spec->image.path))
        return error_set(error, ESTALE, "the image was replaced while the sandbox was starting");
    int r = image_pin(SBX_IMAGES_DIR, version, job_path(SBX_JOBS_DIR, spec->slot.name, JOB_IMAGE).text);
    if (r < 0)
        return error_system(error, r, "cannot take hold of the image in %s", version);
    return 0;
}

/* `created` is the member of the planner's answer that says which snapshot of that name it has read. */
static int open_snapshot(const Plan *plan, StartKind kind, const char *created, SavedGuest *ret,
                         Error *error) {
    Spec of_owner = plan->spec;

    /* Only the API's user may name another owner, who has lent the snapshot to a task. */
    if (json_object_get(plan->answer, "snapshot_owner") && uid_is_api(plan->spec.slot.owner))
        of_owner.slot.owner = (uid_t)json_get_number(plan->answer, "snapshot_owner", UINT32_MAX);
    int r = saved_guest_open_snapshot(&of_owner, kind, ret, error);
    if (r < 0)
        return r;
    if (json_get_number(ret->record, "created_usec", 0) != json_get_number(plan->answer, created, 0))
        return error_set(error, ESTALE, "the snapshot was replaced while the sandbox was starting");
    return 0;
}

/* Only the API's user may name another owner. It runs that owner's task, and was told the image's id for it.
 */
static int open_built_image(Plan *plan, Error *error) {
    const char *id = json_get_text(plan->answer, "built_image", "");
    uid_t owner = (uid_t)json_get_number(plan->answer, "built_image_owner", UINT32_MAX);

    if (!name_valid(id) || (owner != plan->spec.slot.owner && !uid_is_api(plan->spec.slot.owner)))
        return error_set(error, EPROTO, "the planner's answer is not valid");
    plan->saved.path = snapshot_path(owner, id, SNAPSHOT_IMAGE);
    plan->saved.dir = dir_open(AT_FDCWD, plan->saved.path.text);
    if (plan->saved.dir < 0)
        return error_set(error, ESTALE, "the image was removed while the sandbox was starting");
    return 0;
}

static int take_hold(Plan *plan, Error *error) {
    const Spec *spec = &plan->spec;
    bool was_used = start_is_from_used_guest(spec->start_kind);
    int r = 0;

    if (was_used)
        r = open_snapshot(plan, spec->start_kind, "snapshot_created_usec", &plan->saved, error);
    else if (spec->boots_built_image)
        r = open_built_image(plan, error);
    if (r >= 0 && spec_is_rollback(spec))
        r = open_snapshot(plan, START_SNAPSHOT, "target_created_usec", &plan->target, error);
    if (r >= 0 && (!was_used || spec->disks_only))
        r = pin_image(spec, json_get_text(plan->answer, "image", ""), error);
    return r;
}

/* Gives -ESTALE if the image or the snapshot was replaced after the planner had read it. */
static int try_plan(Plan *plan, const json_t *request, const UnitFacts *unit, Error *error) {
    Spec given = plan->spec;
    PlannerInput input = {.spec = &given, .request = request, .kvm_opens = vmm_kvm_opens(), .unit = unit};

    int r = reader_call(planner_run, &input, &plan->answer, error);
    if (r < 0)
        return r;
    r = spec_from_json(json_object_get(plan->answer, "spec"), &plan->spec);
    if (r < 0 || !stays_within_request(&plan->spec, &given))
        return error_set(error, EPROTO, "the planner's answer is not valid");
    plan->spec.slot.memory = json_get_number(plan->answer, "memory", 0);
    plan->spec.slot.disk = json_get_number(plan->answer, "disk", 0);
    const char *warning = json_get_text(plan->answer, "warning", NULL);
    if (warning)
        journal_log(EVENT_WARNING, LOG_WARNING, NULL, "%s", warning);

    return take_hold(plan, error);
}

int plan_make(Plan *plan, const json_t *request, const UnitFacts *unit, Error *error) {
    Spec given = plan->spec;

    for (unsigned tries = 1;; tries++) {
        int r = try_plan(plan, request, unit, error);
        if (r != -ESTALE || tries == PLAN_TRIES_MAX)
            return r;
        plan_done(plan);
        plan->spec = given;
        *error = (Error){0};
    }
}
