#include "network-question.h"

#include "network-change.h"
#include "network-plan.h"
#include "paths.h"
#include "slot.h"

static int refuse_ended(Error *error) {
    error_set(error, ESRCH, "the sandbox has ended");
    return error_reason(error, ESRCH, "ended");
}

/* Root has checked that the run which the request names is the caller's. It must also be the one that has the
 * name now. */
static int read_job(const json_t *request, Slot *ret_slot, json_t **ret_machine, Error *error) {
    const char *name = json_get_text(request, "name", "");

    if (slot_read(name, ret_slot) < 0 || !slot_is_sandbox(ret_slot))
        return refuse_ended(error);
    if (!str_equal(ret_slot->invocation, json_get_text(request, "invocation", "")))
        return refuse_ended(error);
    if (job_read_file(name, JOB_MACHINE, ret_machine) < 0)
        return refuse_ended(error);
    return 0;
}

static int check_updatable(const char *name, Error *error) {
    ON_EXIT(network_plan_done) NetworkPlan plan = {0};

    int r = network_plan_read(name, &plan);
    if (r == -EPROTO) {
        error_set(error, r, "the sandbox was started by an older sbx; pause and resume it, and try again");
        return error_reason(error, r, "old_agent");
    }
    if (r == -ENOENT) {
        error_set(error, r, "the sandbox has no network to change");
        return error_reason(error, r, "bad_request");
    }
    /* Another update may be rewriting the plan at this moment, so other failures mean nothing. */
    return 0;
}

/* Root, too, gets only the owner's rights. A resume is checked against those, and would be refused. */
static int check_owner_rights(const Slot *slot, const Settings *wanted, Settings *host, Error *error) {
    int r = settings_load_host(host, KEYS_SANDBOXES, error);
    if (r < 0)
        return r;
    r = network_reconcile(host, error);
    if (r < 0)
        return r;
    return network_check_rights(wanted, host, slot->owner == 0, error);
}

int answer_network(Settings *host, const json_t *request, json_t *answer, Error *error) {
    const json_t *change = json_object_get(request, "settings");
    ON_EXIT(settings_done) Settings wanted = {0};
    auto_json json_t *machine = NULL;
    Slot slot;

    int r = read_job(request, &slot, &machine, error);
    if (r < 0)
        return r;
    json_t *current = json_object_get(machine, "settings");
    r = network_change_apply(current, change, &wanted, error);
    if (r < 0)
        return r;
    r = check_updatable(slot.name, error);
    if (r < 0)
        return r;

    /* Closing a network must work even while sbx.conf is broken. */
    if (network_allows_anything(&wanted) && network_change_may_widen(current, change)) {
        r = check_owner_rights(&slot, &wanted, host, error);
        if (r < 0)
            return r;
    }
    json_object_del(current, key_name(KEY_ALLOW));
    json_object_del(current, key_name(KEY_DENY));
    if (json_object_update_new(current, network_to_json(&wanted)) < 0)
        return error_oom(error);
    if (json_object_update(answer, machine) < 0)
        return error_oom(error);
    return 0;
}
