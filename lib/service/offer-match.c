/* Comparing what hosts offer with what a task needs. */
#include "offer-match.h"

#include "format.h"
#include "refusal.h"
#include "task-assets.h"
#include "task-queue.h"

/* Fails if the offer lacks something. The error's message then continues a sentence about the host. */
typedef int Check(const json_t *offer, const json_t *needs, Error *lack);

static bool contains(const json_t *array, const json_t *wanted) {
    for (size_t i = 0; i < json_array_size(array); i++)
        if (json_equal(json_array_get(array, i), wanted))
            return true;
    return false;
}

static int check_slots(const json_t *offer, const json_t *needs, Error *lack) {
    if (json_get_number(offer, "slots", 0) == 0)
        return error_set(lack, ENOENT, "takes no tasks");
    return 0;
}

static int check_architecture(const json_t *offer, const json_t *needs, Error *lack) {
    const char *wanted = json_get_text(needs, "architecture", NULL);

    if (wanted && !str_equal(wanted, json_get_text(offer, "architecture", RELEASED_ARCHITECTURE)))
        return error_set(lack, ENOENT, "is not an %s host", wanted);
    return 0;
}

static int check_version(const json_t *offer, const json_t *needs, Error *lack) {
    if (json_object_get(needs, "assets") && !json_object_get(offer, "findings"))
        return error_set(lack, ENOENT,
                         "runs an older version of sbx, whose tasks have no snapshots or volumes");
    return 0;
}

static int check_image(const json_t *offer, const json_t *needs, Error *lack) {
    const json_t *worker = json_object_get(needs, "worker");
    const char *name = needs_image(needs);

    if (!name)
        return 0;
    auto_json json_t *image = json_string(name);
    bool has_image = worker ? json_equal(worker, json_object_get(offer, "worker"))
                            : contains(json_object_get(offer, "images"), image);
    if (!has_image)
        return error_set(lack, ENOENT, "has no image %s (run 'sbxctl image build %s' there)", name, name);
    return 0;
}

const json_t *offer_finding(const json_t *offer, const json_t *needs) {
    const json_t *assets = json_object_get(needs, "assets");

    if (!assets)
        return NULL;
    return json_object_get(json_object_get(offer, "findings"), assets_key(assets).text);
}

static bool has_yet_to_look(const json_t *offer, const json_t *needs) {
    return json_object_get(needs, "assets") && json_object_get(offer, "findings") &&
           !offer_finding(offer, needs);
}

/* The host that took the task had its assets then, and counts as having them until it says otherwise. */
static int check_presence(const json_t *offer, const json_t *needs, Error *lack) {
    const json_t *origin = json_object_get(json_object_get(needs, "assets"), "origin");
    const json_t *finding = offer_finding(offer, needs);
    const char *reason = json_get_text(finding, "reason", "");

    if (has_yet_to_look(offer, needs) && !json_equal(origin, json_object_get(offer, "worker")))
        return error_set(lack, ENOENT, "has not said whether it has the task's snapshot and volumes");
    if (str_equal(reason, "no_snapshot") || str_equal(reason, "no_volume"))
        return refuse(lack, reason, "%s", json_get_text(finding, "message", ""));
    return 0;
}

static int check_usability(const json_t *offer, const json_t *needs, Error *lack) {
    const json_t *finding = offer_finding(offer, needs);
    const char *reason = json_get_text(finding, "reason", "");

    if (!reason[0] || asset_problem_is_temporary(reason))
        return 0;
    return refuse(lack, reason, "%s", json_get_text(finding, "message", ""));
}

static int check_amount(const json_t *offer, const json_t *needs, const char *member,
                        Formatted (*format)(uint64_t), const char *noun, Error *lack) {
    uint64_t wanted = json_get_number(needs, member, 0), most = json_get_number(offer, member, 0);

    if (wanted > most)
        return error_set(lack, ENOENT, "has at most %s %s for a sandbox, where it needs %s",
                         format(most).text, noun, format(wanted).text);
    return 0;
}

static int check_memory(const json_t *offer, const json_t *needs, Error *lack) {
    return check_amount(offer, needs, "memory", format_size, "of memory", lack);
}

static int check_vcpus(const json_t *offer, const json_t *needs, Error *lack) {
    return check_amount(offer, needs, "vcpus", format_milli, "vCPUs", lack);
}

static int check_disk(const json_t *offer, const json_t *needs, Error *lack) {
    return check_amount(offer, needs, "disk", format_size, "of disk", lack);
}

static int check_sources(const json_t *offer, const json_t *needs, Error *lack) {
    const json_t *grant;
    size_t i;

    json_array_foreach (json_object_get(needs, "grants"), i, grant)
        if (!contains(json_object_get(offer, "sources"), grant))
            return error_set(lack, ENOENT, "has no source %s that sbx-api may grant",
                             json_string_value(grant));
    return 0;
}

static int check_seal(const json_t *offer, const json_t *needs, Error *lack) {
    const json_t *seal = json_object_get(needs, "seal");

    if (seal && !json_equal(seal, json_object_get(offer, "seal")))
        return error_set(lack, ENOENT, "lacks the key that its secrets were sealed with");
    return 0;
}

/* The host that gets furthest through this list is reported as the nearest to a task's needs. */
static Check *const checks[] = {check_slots,    check_architecture, check_version, check_image,
                                check_presence, check_usability,    check_memory,  check_vcpus,
                                check_disk,     check_sources,      check_seal};

/* Returns how many checks the offer passes before the first that it fails. */
static size_t run_checks(const json_t *offer, const json_t *needs, Error *lack) {
    for (size_t i = 0; i < COUNT_OF(checks); i++)
        if (checks[i](offer, needs, lack) < 0)
            return i;
    return COUNT_OF(checks);
}

bool offer_meets(const json_t *offer, const json_t *needs) {
    return run_checks(offer, needs, &(Error){0}) == COUNT_OF(checks);
}

int offer_explain(const json_t *offer, const json_t *needs, Error *lack) {
    return run_checks(offer, needs, lack) == COUNT_OF(checks) ? 0 : -ENOENT;
}

/* A host that is down counts with its last offer, because it may come back. A host that is up must have
 * renewed its offer since the task was created, because it may have gained the task's image in between. */
bool nobody_meets(const json_t *workers, const json_t *needs, int64_t *ret_before, Outcome *ret_why) {
    const json_t *worker, *nearest = NULL;
    int64_t before = INT64_MAX;
    Error nearest_lack = {0};
    size_t i, most_passed = 0;

    json_array_foreach (workers, i, worker) {
        auto_json json_t *offer = sql_json(worker, "offer");
        Error lack = {0};
        size_t passed = run_checks(offer, needs, &lack);
        if (passed == COUNT_OF(checks))
            return false;
        if (!nearest || passed > most_passed) {
            nearest = worker;
            nearest_lack = lack;
            most_passed = passed;
        }
        if (worker_is_overdue(worker))
            continue;
        if (has_yet_to_look(offer, needs))
            return false;
        uint64_t seen = json_get_number(worker, "seen", 0);
        int64_t looked = (int64_t)json_get_number(offer_finding(offer, needs), "checked", seen);
        before = MIN(before, looked);
    }
    if (!nearest)
        return false;

    *ret_before = before;
    *ret_why = outcome_new(STATUS_FAILED, nearest_lack.reason[0] ? nearest_lack.reason : "unschedulable",
                           "No host could ever run this task. The nearest, %s, %s.",
                           json_get_text(nearest, "host", ""), nearest_lack.message);
    return true;
}
