#include "planner-loan.h"

#include "planner-snapshot.h"
#include "snapshot-identity.h"
#include "snapshot.h"
#include "storage.h"

bool plan_is_from_loan(const Spec *spec) {
    const char *from = spec->settings.of[KEY_FROM].text;
    Loan loan;

    if (!from || spec->start_kind == START_PAUSED || !loan_parse(from, &loan))
        return false;
    return uid_is_api(spec->slot.owner);
}

/* The job stays the API's. Only its snapshot is looked for among the lender's. */
static int plan_snapshot_of(Spec *spec, const Loan *loan, json_t **ret_record, Error *error) {
    uid_t owner = spec->slot.owner;

    int r = settings_set(&spec->settings, KEY_FROM, loan->name, "the task", error);
    if (r < 0)
        return r;
    spec->slot.owner = loan->owner;
    r = plan_snapshot(spec, /* is_fork= */ false, ret_record, error);
    spec->slot.owner = owner;
    return r;
}

int plan_lent_snapshot(Spec *spec, json_t **ret_record, json_t *answer, Error *error) {
    auto_json json_t *proven = NULL;
    Loan loan = {0};

    (void)loan_parse(spec->settings.of[KEY_FROM].text, &loan);
    auto_close int snapshot = snapshot_open_lent(&loan, error);
    if (snapshot < 0)
        return snapshot;
    int r = snapshot_read(snapshot, &proven, error);
    if (r < 0)
        return r;
    r = plan_snapshot_of(spec, &loan, ret_record, error);
    if (r < 0)
        return r;

    if (json_get_number(proven, "created_usec", 0) != json_get_number(*ret_record, "created_usec", 0)) {
        error_set(error, ENOENT, "the snapshot %s was replaced while the task was starting", loan.name);
        return error_reason(error, ENOENT, "no_snapshot");
    }
    if (json_object_set_new(answer, "snapshot_owner", json_integer(loan.owner)) < 0)
        return error_oom(error);
    return 0;
}
