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

typedef struct AssetKind {
    const char *noun, *missing_reason, *damaged_reason;
    const char *verb; /* What a task does with it. */
} AssetKind;

static const AssetKind snapshot_kind = {"snapshot", "no_snapshot", "bad_snapshot", "start from"};
static const AssetKind volume_kind = {"volume", "no_volume", "bad_volume", "mount"};

static int ask_host(const AssetKind *kind, const json_t *assets, const json_t *asset, json_t **ret,
                    Error *error) {
    LoanText name;

    int r = asset_name_here(assets, asset, &name, error);
    if (r < 0)
        return r;
    if (kind == &snapshot_kind)
        return client_ask_about_snapshot(name.text, ret, error);
    return client_ask_about_volume(name.text, !json_get_flag(asset, "exclusive"), ret, error);
}

/* Sets the problem only if there is one. Its message continues a sentence about the host. */
static int examine(const AssetKind *kind, const json_t *assets, const json_t *asset, Error *problem,
                   Error *error) {
    const char *name = json_get_text(asset, "name", "");
    auto_json json_t *answer = NULL;
    Error cause = {0};

    int r = ask_host(kind, assets, asset, &answer, &cause);
    bool is_missing = has_reason(&cause, kind->missing_reason) || has_reason(&cause, "no_account");
    if (r >= 0)
        is_missing = !json_equal(json_object_get(answer, "proof"), json_object_get(asset, "proof"));
    if (is_missing) {
        refuse(problem, kind->missing_reason, "no longer has the task's %s %s, or never had it", kind->noun,
               name);
        return 0;
    }
    if (r < 0 && !has_reason(&cause, kind->damaged_reason) && !has_reason(&cause, "incompatible")) {
        *error = cause;
        return r;
    }

    const json_t *found = json_object_get(answer, "problem");
    if (found)
        refuse(&cause, json_get_text(found, "reason", kind->damaged_reason), "%s",
               json_get_text(found, "message", ""));
    if (cause.reason[0])
        refuse(problem, cause.reason, "cannot %s the %s %s: %s", kind->verb, kind->noun, name, cause.message);
    return 0;
}

int assets_examine(const json_t *assets, Error *ret_problem, Error *error) {
    const json_t *snapshot = json_object_get(assets, "snapshot"), *volume;
    Error problem = {0};
    size_t i;

    int r = snapshot ? examine(&snapshot_kind, assets, snapshot, &problem, error) : 0;
    if (r < 0)
        return r;
    json_array_foreach (json_object_get(assets, "volumes"), i, volume) {
        /* A lasting problem is the one to report, because it ends the wait. */
        if (problem.reason[0] && !asset_problem_is_temporary(problem.reason))
            break;
        r = examine(&volume_kind, assets, volume, &problem, error);
        if (r < 0)
            return r;
    }
    *ret_problem = problem;
    return 0;
}

bool asset_problem_is_temporary(const char *reason) {
    return str_equal(reason, "volume_in_use");
}

static const json_t *identity_of(const json_t *asset) {
    return json_object_get(asset, "identity") ?: json_object_get(asset, "proof");
}

static bool asset_conflicts(const json_t *a, const json_t *b) {
    if (!json_equal(identity_of(a), identity_of(b)))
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
