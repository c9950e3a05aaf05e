#include "asset-survey.h"

#include "refusal.h"
#include "task-assets.h"
#include "task-queue.h"

/* A finding is trusted for this long, except by a lease. */
#define FINDING_KEPT (5 * SECOND)
/* One survey asks for no longer than this, so that it cannot hold up a heartbeat. */
#define SURVEY_TIME_MAX SECOND

static const json_t *assets_of(const json_t *head) {
    return json_object_get(json_object_get(head, "needs"), "assets");
}

/* The time is from before the look, so the finding holds for every task that was created before that time.
 * Returns whether the finding is news. */
static bool store_finding(const Offer *offer, const json_t *head, const Error *problem) {
    TextHash key = assets_key(assets_of(head));
    const json_t *earlier = json_object_get(offer->findings, key.text);

    bool is_news = !earlier || !str_equal(json_get_text(earlier, "reason", ""), problem->reason);
    json_t *finding =
        json_pack("{s:O,s:s,s:o}", "checked", json_object_get(head, "now"), "reason", problem->reason,
                  "message", json_lossy(problem->message, strlen(problem->message)));
    (void)json_object_set_new(offer->findings, key.text, finding);
    return is_news;
}

static bool is_lasting(const char *reason) {
    return reason[0] != '\0' && !asset_problem_is_temporary(reason);
}

/* A task that is newer than a finding may have come with the asset that was found missing. */
static bool is_out_of_date(const json_t *finding, const json_t *head) {
    usec_t checked = json_get_number(finding, "checked", 0);

    if (is_lasting(json_get_text(finding, "reason", "")) && json_get_number(head, "created", 0) >= checked)
        return true;
    return json_get_number(head, "now", 0) > checked + FINDING_KEPT;
}

static void forget_other_lanes(const Offer *offer, const json_t *heads) {
    auto_json json_t *kept = json_object();
    const json_t *head;
    size_t i;

    json_array_foreach (heads, i, head) {
        if (!assets_of(head))
            continue;
        TextHash key = assets_key(assets_of(head));
        (void)json_object_set(kept, key.text, json_object_get(offer->findings, key.text));
    }
    json_object_clear(offer->findings);
    (void)json_object_update(offer->findings, kept);
}

/* A host that cannot be asked keeps its earlier finding, if it has one. */
static bool survey_some(const Offer *offer, const json_t *heads, bool only_unknown, usec_t deadline) {
    bool has_news = false;
    const json_t *head;
    size_t i;

    json_array_foreach (heads, i, head) {
        Error problem = {0};

        if (!assets_of(head))
            continue;
        const json_t *finding = json_object_get(offer->findings, assets_key(assets_of(head)).text);
        if (finding && (only_unknown || !is_out_of_date(finding, head)))
            continue;
        if (now(CLOCK_MONOTONIC) > deadline)
            break;
        if (assets_examine(assets_of(head), &problem, &(Error){0}) >= 0)
            has_news |= store_finding(offer, head, &problem);
    }
    return has_news;
}

bool survey_lanes(const Offer *offer, const json_t *heads) {
    usec_t deadline = now(CLOCK_MONOTONIC) + SURVEY_TIME_MAX;

    forget_other_lanes(offer, heads);
    bool has_news = survey_some(offer, heads, /* only_unknown= */ true, deadline);
    has_news |= survey_some(offer, heads, /* only_unknown= */ false, deadline);
    return has_news;
}

/* The host does not know of an attempt until its sandbox has been admitted, but the store does. */
static int conflicts_with_running(Worker *worker, const json_t *assets, Error *error) {
    auto_json json_t *rows = NULL;
    const json_t *row;
    size_t i;

    int r = lanes_list_leased(&worker->store, &worker->id, &rows, error);
    if (r < 0)
        return r;
    json_array_foreach (rows, i, row) {
        auto_json json_t *needs = lane_needs(json_get_text(row, "lane", ""));
        if (assets_conflict(assets, json_object_get(needs, "assets")))
            return 1;
    }
    return 0;
}

static bool is_awaited(const LeasePass *pass, const json_t *assets) {
    for (size_t i = 0; i < json_array_size(pass->awaited); i++)
        if (assets_conflict(assets, json_array_get(pass->awaited, i)))
            return true;
    return false;
}

int survey_allows_lease(Worker *worker, const Offer *offer, const json_t *head, LeasePass *pass,
                        Error *error) {
    const json_t *assets = assets_of(head);
    Error problem = {0};

    if (!assets)
        return 1;
    if (is_awaited(pass, assets))
        return 0;
    int conflicts = conflicts_with_running(worker, assets, error);
    if (conflicts < 0)
        return conflicts;
    if (conflicts)
        return json_array_append(pass->awaited, (json_t *)assets) < 0 ? error_oom(error) : 0;

    if (assets_examine(assets, &problem, &(Error){0}) < 0)
        return 0;
    if (store_finding(offer, head, &problem))
        *pass->has_news = true;
    return problem.reason[0] ? 0 : 1;
}
