#include "task-assets.h"

#include "client-asset.h"
#include "refusal.h"
#include "storage.h"

TextHash assets_key(const json_t *assets) {
    auto_free char *text = json_dumps(assets, JSON_COMPACT | JSON_SORT_KEYS);

    return hash_texts("assets", text ?: "");
}

/* A tenant's asset is named after an id that is never used again, so it needs no loan. */
int asset_name_here(const json_t *assets, const json_t *asset, LoanText *ret, Error *error) {
    const char *user = json_get_text(assets, "user", NULL);
    const char *name = json_get_text(asset, "name", "");
    uid_t uid;

    if (!user) {
        snprintf(ret->text, sizeof ret->text, "%s", name);
        return 0;
    }
    if (!account_find_uid(user, &uid))
        return refuse(error, "no_account", "there is no account for %s", user);
    *ret = loan_format(name, uid, json_get_text(asset, "proof", ""));
    return 0;
}

static bool is_missing(const Error *error) {
    return has_reason(error, "no_snapshot") || has_reason(error, "no_account");
}

/* A problem's message continues a sentence about the host. */
static int examine_snapshot(const json_t *assets, const json_t *snapshot, Error *problem, Error *error) {
    const char *name = json_get_text(snapshot, "name", "");
    auto_json json_t *answer = NULL;
    Error failure = {0};
    LoanText here;

    int r = asset_name_here(assets, snapshot, &here, &failure);
    if (r >= 0)
        r = client_ask_about_snapshot(here.text, &answer, &failure);
    if (has_reason(&failure, "bad_snapshot") || has_reason(&failure, "incompatible")) {
        refuse(problem, failure.reason, "cannot start from the snapshot %s: %s", name, failure.message);
        return 0;
    }
    if (r < 0 && !is_missing(&failure)) {
        *error = failure;
        return r;
    }

    const json_t *found = json_object_get(answer, "problem");
    if (r < 0 || !json_equal(json_object_get(answer, "proof"), json_object_get(snapshot, "proof")))
        refuse(problem, "no_snapshot", "does not have the snapshot %s as it was when the task was submitted",
               name);
    else if (found)
        refuse(problem, json_get_text(found, "reason", "bad_snapshot"),
               "cannot start from the snapshot %s: %s", name, json_get_text(found, "message", ""));
    return 0;
}

int assets_examine(const json_t *assets, Error *ret_problem, Error *error) {
    const json_t *snapshot = json_object_get(assets, "snapshot");
    Error problem = {0};

    if (snapshot) {
        int r = examine_snapshot(assets, snapshot, &problem, error);
        if (r < 0)
            return r;
    }
    *ret_problem = problem;
    return 0;
}

bool asset_problem_is_temporary(const char *reason) {
    return str_equal(reason, "volume_in_use");
}

static bool asset_conflicts(const json_t *a, const json_t *b) {
    if (!json_equal(json_object_get(a, "proof"), json_object_get(b, "proof")))
        return false;
    return json_get_flag(a, "exclusive") || json_get_flag(b, "exclusive");
}

bool assets_conflict(const json_t *a, const json_t *b) {
    const json_t *ours, *theirs;
    size_t i, k;

    json_array_foreach (json_object_get(a, "volumes"), i, ours)
        json_array_foreach (json_object_get(b, "volumes"), k, theirs)
            if (asset_conflicts(ours, theirs))
                return true;
    return asset_conflicts(json_object_get(a, "snapshot"), json_object_get(b, "snapshot"));
}
