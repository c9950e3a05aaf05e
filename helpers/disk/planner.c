#include "planner.h"

#include "confine.h"
#include "file.h"
#include "first-run.h"
#include "grants-file.h"
#include "grants.h"
#include "limits-choice.h"
#include "network.h"
#include "paths.h"
#include "planner-built-image.h"
#include "planner-environment.h"
#include "planner-image.h"
#include "planner-loan.h"
#include "planner-ports.h"
#include "planner-sleep.h"
#include "planner-snapshot.h"
#include "planner-template.h"
#include "planner-volumes.h"
#include "shape.h"
#include "vmm-choice.h"
#include "volume.h"

typedef struct Planner {
    Spec *spec;
    const json_t *request;
    json_t *snapshot;   /* the record of the snapshot that the job starts from, or NULL */
    json_t *target;     /* the record of the snapshot that a rollback goes back to, or NULL */
    Error broker_fault; /* what is wrong with the broker's keys in sbx.conf, if anything is */
    PlannedImage built; /* It is set if spec->boots_built_image is. */
    VmmChoice choice;
} Planner;

/* A bad value for one of the broker's keys refuses only the jobs that have a grant. */
static int load_host_settings(Planner *planner, Error *error) {
    Settings *settings = &planner->spec->settings;

    if (settings_load_host(settings, KEYS_SANDBOXES | KEYS_BROKER, &planner->broker_fault) >= 0) {
        planner->broker_fault = (Error){0};
        return 0;
    }
    settings_done(settings);
    return settings_load_host(settings, KEYS_SANDBOXES, error);
}

static int load_settings(Planner *planner, Error *error) {
    Spec *spec = planner->spec;

    int r = load_host_settings(planner, error);
    if (r < 0)
        return r;
    if (job_is_template(spec->slot.name))
        return plan_template_job(spec, error);

    /* A job file is root's. It does not apply to a user's sandbox that was paused under the same name. */
    bool is_callers = spec->start_kind == START_PAUSED ? spec->slot.owner != 0 : planner->request != NULL;
    if (is_callers)
        return settings_apply_request(&spec->settings, json_object_get(planner->request, "settings"),
                                      SCOPE_SHAPE, error);
    r = settings_load_job(&spec->settings, job_file(spec->slot.name).text, error);
    spec->has_job_file = r > 0;
    return r;
}

static int plan_network(const Planner *planner, Error *error) {
    Settings *settings = &planner->spec->settings;
    ON_EXIT(settings_done) Settings host = {0};

    /* This host's admin did not write the list in an imported snapshot, so it gets no more than a user's. */
    bool is_imported = json_get_flag(planner->snapshot, "imported") &&
                       str_equal(settings->of[KEY_ALLOW].origin ?: "", "the snapshot");
    bool is_admins = planner->spec->slot.owner == 0 && !is_imported;

    int r = network_reconcile(settings, error);
    if (r < 0 || !network_wanted(settings))
        return r;
    r = settings_load_host(&host, KEYS_SANDBOXES, error);
    if (r < 0)
        return r;
    r = network_reconcile(&host, error);
    if (r < 0)
        return r;
    return network_check_rights(settings, &host, is_admins, error);
}

/* A clone keeps its parent's grants, unless the snapshot came from another host. Kept grants are not checked
 * here, so that removing a source does not strand a paused sandbox. The broker checks each call anyway. */
static int plan_grants(const Planner *planner, Error *error) {
    Settings *settings = &planner->spec->settings;
    const char *kept = json_get_text(json_object_get(planner->snapshot, "machine"), "grants", "");
    int r = 0;

    if (settings->of[KEY_GRANT].text)
        r = grants_check(settings, planner->spec->slot.owner, error);
    else if (!json_get_flag(planner->snapshot, "imported"))
        r = settings_set(settings, KEY_GRANT, kept, "the snapshot", error);
    if (r < 0)
        return r;
    if (settings->of[KEY_GRANT].text && planner->broker_fault.message[0])
        return error_set(error, EINVAL, "%s", planner->broker_fault.message);
    return 0;
}

static int check_results_have_a_folder(const Settings *settings, Error *error) {
    Key key = settings->of[KEY_RESULTS_FROM].asked ? KEY_RESULTS_FROM : KEY_RESULTS_DELETIONS;

    if (!settings->of[key].asked || settings->of[KEY_RESULTS].text)
        return 0;
    error_set(error, EINVAL, "this has no effect without Results=; add that, or remove this");
    return settings_blame(settings, key, EINVAL, error);
}

static int plan_workload(const Planner *planner, json_t *answer, Error *error) {
    Spec *spec = planner->spec;
    uid_t uid;
    gid_t gid;

    if (job_is_template(spec->slot.name))
        return plan_template_workload(spec, error);
    int r = plan_check_sleep(&spec->settings, error);
    if (r < 0)
        return r;
    r = check_results_have_a_folder(&spec->settings, error);
    if (r < 0)
        return r;
    r = plan_environment(spec, error);
    if (r < 0)
        return r;
    /* A caller names the user later, when it claims the sandbox. A used guest has its own accounts. */
    if (spec->launched || start_is_from_used_guest(spec->start_kind))
        return 0;

    if (spec->boots_built_image)
        r = plan_built_image_user(spec, &planner->built, &uid, &gid, error);
    else
        r = spec_find_user(spec, &uid, &gid, error);
    if (r < 0)
        return r;
    if (json_object_set_new(answer, "user",
                            json_pack("{s:I,s:I}", "uid", (json_int_t)uid, "gid", (json_int_t)gid)) < 0)
        return error_oom(error);
    return 0;
}

static int plan_vmm(Planner *planner, bool kvm_opens, json_t *answer, Error *error) {
    const VmmChoice *choice = &planner->choice;

    int r = vmm_choose(&planner->spec->settings, kvm_opens, &planner->choice, error);
    if (r < 0)
        return r;
    planner->spec->vmm = choice->vmm;
    if (!choice->passed_over.message[0])
        return 0;
    json_t *warning =
        json_sprintf("VMM=auto takes %s, because %s.", choice->vmm->name, choice->passed_over.message);
    if (json_object_set_new(answer, "warning", warning) < 0)
        return error_oom(error);
    return 0;
}

static int plan_origin(Planner *planner, json_t *answer, Error *error) {
    Spec *spec = planner->spec;

    if (spec->start_kind != START_PAUSED && !spec->settings.of[KEY_FROM].text) {
        int is_built = plan_built_image(spec, &planner->built, answer, error);
        return is_built != 0 ? is_built : plan_image(spec, answer, error);
    }

    /* Such a sandbox cannot be paused by hand, but it may sleep. It would lose the command that it is for. */
    bool is_rollback = spec->start_kind == START_PAUSED && json_object_get(planner->request, "rollback_to");
    if (is_rollback && spec->settings.of[KEY_EXEC].list) {
        error_set(error, EINVAL, "a sandbox that was started for one command cannot be rolled back");
        return error_reason(error, EINVAL, "bad_request");
    }

    int r;
    if (plan_is_from_loan(spec))
        r = plan_lent_snapshot(spec, &planner->snapshot, answer, error);
    else
        r = plan_snapshot(spec, json_get_flag(planner->request, "fork"), &planner->snapshot, error);
    if (r < 0)
        return r;
    if (is_rollback) {
        r = plan_rollback(spec, planner->request, planner->snapshot, &planner->target, error);
        if (r < 0)
            return r;
    }
    return spec->disks_only ? plan_kernel(spec, answer, error) : 0;
}

static int plan_settings(Planner *planner, bool kvm_opens, json_t *answer, Error *error) {
    Spec *spec = planner->spec;

    int r = load_settings(planner, error);
    if (r < 0)
        return r;
    r = plan_vmm(planner, kvm_opens, answer, error);
    if (r < 0)
        return r;
    r = plan_origin(planner, answer, error);
    if (r < 0)
        return r;

    vmm_raise_default_iops(&spec->settings);
    r = settings_apply_ceilings(&spec->settings, error);
    if (r < 0)
        return r;
    r = plan_network(planner, error);
    if (r < 0)
        return r;
    r = plan_grants(planner, error);
    if (r < 0)
        return r;
    r = plan_volumes(spec, planner->target ?: planner->snapshot, error);
    if (r < 0)
        return r;
    return plan_workload(planner, answer, error);
}

/* A sandbox that an earlier release has paused has none, and counts as new. */
static const char *first_invocation(const Planner *planner) {
    const Slot *slot = &planner->spec->slot;

    if (planner->spec->start_kind != START_PAUSED)
        return slot->invocation;
    return json_get_text(json_object_get(planner->snapshot, "machine"), MACHINE_FIRST_INVOCATION,
                         slot->invocation);
}

static int plan_machine(Planner *planner, json_t *answer, Error *error) {
    Spec *spec = planner->spec;
    const char *grants = spec->settings.of[KEY_GRANT].text;
    auto_json json_t *machine = NULL;

    int r = shape_describe(spec, &machine, error);
    if (r < 0)
        return r;
    if (planner->snapshot)
        r = plan_check_resumable(spec, planner->target ?: planner->snapshot, machine, error);
    else if (job_is_template(spec->slot.name))
        r = plan_check_template_key(spec, machine, error);
    else if (spec->boots_built_image)
        r = plan_started_guest(spec, &planner->built, machine, &planner->snapshot, answer, error);
    else if (!spec->settings.of[KEY_COLD].number)
        r = plan_start_from_template(spec, machine, answer, error);
    if (r < 0)
        return r;

    /* The volumes and the grants are added last, because they are no part of a template's key. */
    if (spec->volumes && json_object_set(machine, MACHINE_VOLUMES, spec->volumes) < 0)
        return error_oom(error);
    if (grants && json_object_set_new(machine, "grants", json_string(grants)) < 0)
        return error_oom(error);
    if (json_object_set_new(machine, MACHINE_FIRST_INVOCATION, json_string(first_invocation(planner))) < 0)
        return error_oom(error);
    if (json_object_set(answer, "machine", machine) < 0)
        return error_oom(error);
    return 0;
}

static int add_spec(const Planner *planner, json_t *answer, Error *error) {
    const Spec *spec = planner->spec;
    Machine machine = vmm_machine(&spec->settings, 0);
    uint64_t memory = vmm_room(spec->vmm, &machine, spec->settings.of[KEY_GRANT].text != NULL);
    /* The scratch disk and the workspace each have that size. */
    uint64_t disk = 2 * spec->settings.of[KEY_DISK].number + planned_volumes_growth(spec);

    json_t *members =
        json_pack("{s:o,s:o,s:I,s:I,s:O*,s:O*}", "spec", spec_to_json(spec), "grants",
                  grants_to_json(&spec->settings), "memory", (json_int_t)memory, "disk", (json_int_t)disk,
                  "snapshot_created_usec", json_object_get(planner->snapshot, "created_usec"),
                  "target_created_usec", json_object_get(planner->target, "created_usec"));
    if (json_object_update_new(answer, members) < 0)
        return error_oom(error);
    return 0;
}

int planner_run(void *userdata, json_t *answer, Error *error) {
    const PlannerInput *input = userdata;
    Planner planner = {.spec = input->spec, .request = input->request};

    assert_unprivileged();
    int r = plan_settings(&planner, input->kvm_opens, answer, error);
    if (r < 0)
        return error_reason(error, r, "bad_config");
    r = plan_machine(&planner, answer, error);
    /* A guest may have been saved by the very VMM that was passed over. */
    if (r == -ENOEXEC && planner.choice.passed_over.message[0])
        return error_prefix(error, r, "%s", planner.choice.passed_over.message);
    if (r < 0)
        return r;
    r = plan_ports(planner.spec, planner.snapshot, answer, error);
    if (r < 0)
        return r;
    r = add_spec(&planner, answer, error);
    if (r < 0)
        return r;
    planner.spec->slot.memory = json_get_number(answer, "memory", 0);
    return limits_choose(planner.spec, input->unit, answer, error);
}
