#include "asset-question.h"

#include "file.h"
#include "shape.h"
#include "snapshot-identity.h"
#include "snapshot-store.h"
#include "storage.h"
#include "vmm-choice.h"
#include "volume-loan.h"
#include "volume-use.h"

static int open_snapshot(uid_t caller, const char *name, Error *error) {
    Loan loan;

    if (uid_is_api(caller) && loan_parse(name, &loan))
        return snapshot_open_lent(&loan, error);
    int r = snapshot_name_check(name, error);
    if (r < 0)
        return r;
    int snapshot = dir_open(AT_FDCWD, snapshot_path(caller, name, SNAPSHOT_NAMED).text);
    if (snapshot == -ENOENT)
        return snapshot_missing(name, SNAPSHOT_NAMED, error);
    if (snapshot < 0)
        return error_system(error, snapshot, "cannot open the snapshot %s", name);
    return snapshot;
}

static int check_uses(const Settings *host, const json_t *record, Error *error) {
    uint64_t most = MAX(host->of[KEY_MAX_FORKS].number, 1);

    if (!snapshot_has_uses_left(record))
        error_set(error, EMLINK, "it was made for one use, and has had it");
    else if (json_get_number(record, "uses", 0) >= most)
        error_set(error, EMLINK, "it has had all the uses that MaxForks=%" PRIu64 " allows", most);
    else
        return 0;
    return error_reason(error, EMLINK, "spent");
}

/* A host that cannot say what it runs is given the benefit of the doubt. Admission decides. */
static int check_resumable(const Settings *host, const json_t *record, Error *error) {
    Spec here = {.settings = *host};
    auto_json json_t *machine = NULL;

    if (vmm_find_installed(host, &here.vmm, &(Error){0}) < 0)
        return 0;
    if (shape_describe(&here, &machine, &(Error){0}) < 0)
        return 0;
    return shape_check_resumable(json_object_get(record, "machine"), machine, error);
}

static int check_snapshot(const Settings *host, int snapshot, const json_t *record, Error *error) {
    int r = check_uses(host, record, error);
    if (r < 0 || snapshot_is_disks_only(snapshot))
        return r;
    return check_resumable(host, record, error);
}

static json_t *describe_problem(const Error *problem) {
    if (!problem->message[0])
        return NULL;
    return json_pack("{s:s,s:o}", "reason", problem->reason, "message",
                     json_lossy(problem->message, strlen(problem->message)));
}

static int answer_snapshot(const Settings *host, int snapshot, json_t *answer, Error *error) {
    auto_json json_t *record = NULL;
    SnapshotIdentity identity;
    Error problem = {0};

    int r = snapshot_read(snapshot, &record, error);
    if (r < 0)
        return r;
    r = snapshot_identity(snapshot, &identity, error);
    if (r < 0)
        return r;
    (void)check_snapshot(host, snapshot, record, &problem);

    const json_t *machine = json_object_get(record, "machine");
    /* No sandbox inherits the grants that another host's snapshot claims. */
    const char *grants = json_get_flag(record, "imported") ? NULL : json_get_text(machine, "grants", NULL);
    json_t *members = json_pack(
        "{s:s,s:b,s:b,s:O*,s:s*,s:o*}", "proof", identity.text, "disks_only",
        snapshot_is_disks_only(snapshot), "once", json_object_get(record, "uses_max") != NULL, "settings",
        json_object_get(machine, "settings"), "grants", grants, "problem", describe_problem(&problem));
    if (json_object_update_new(answer, members) < 0)
        return error_oom(error);
    return 0;
}

static int answer_volume(uid_t caller, const char *text, bool read_only, json_t *answer, Error *error) {
    auto_json json_t *record = NULL;
    Error problem = {0};
    Loan loan;

    bool is_lent = uid_is_api(caller) && loan_parse(text, &loan);
    const char *name = is_lent ? loan.name : text;
    uid_t owner = is_lent ? loan.owner : caller;
    int r = volume_name_check(name, error);
    if (r < 0)
        return r;
    r = volume_read_of_user(owner, name, &record, error);
    if (r < 0)
        return r;
    if (is_lent && !volume_loan_allows(&loan, record, read_only))
        return volume_missing(name, error);

    r = volume_check_free(owner, name, read_only, "", &problem);
    if (r < 0 && !str_equal(problem.reason, "volume_in_use")) {
        *error = problem;
        return r;
    }
    VolumeProof proof = volume_proof(record, read_only),
                identity = volume_proof(record, /* read_only= */ true);
    json_t *members = json_pack("{s:s,s:s,s:o*}", "proof", proof.text, "identity", identity.text, "problem",
                                describe_problem(&problem));
    if (json_object_update_new(answer, members) < 0)
        return error_oom(error);
    return 0;
}

int answer_asset(Settings *host, const json_t *request, json_t *answer, Error *error) {
    uid_t caller = (uid_t)json_get_number(request, "caller", UINT32_MAX);

    const char *volume = json_get_text(request, "volume", NULL);
    if (volume)
        return answer_volume(caller, volume, json_get_flag(request, "read_only"), answer, error);

    int r = settings_load_host(host, KEYS_SANDBOXES, error);
    if (r < 0)
        return r;
    auto_close int snapshot = open_snapshot(caller, json_get_text(request, "snapshot", ""), error);
    if (snapshot < 0)
        return snapshot;
    return answer_snapshot(host, snapshot, answer, error);
}
