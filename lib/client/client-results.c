#include "client-results.h"

#include "client-feature.h"
#include "client-query.h"
#include "text.h"

/* A report is stored in a run's record and in the task store, so it names only so much. */
#define NAMED_COUNT_MAX 10000
#define NAMED_BYTES_MAX (256 * KIB)
#define BASELINE_TIMEOUT (10 * MINUTE)

typedef struct Fetch {
    Connection *connection;
    int folder;
    const TreeRules *callers_rules;
    const char *from; /* NULL if the caller wants what release 0.1.0 gives. */
    bool lists_deletions, applies_deletions;

    TreeReport report;
    bool salvaged;
    DeletionList deletions;
    bool has_applied;
    uint64_t removed;
} Fetch;

static void fetch_done(Fetch *fetch) {
    deletions_done(&fetch->deletions);
}

static bool wants_deletions(const Settings *settings) {
    return !str_equal(settings->of[KEY_RESULTS_DELETIONS].text ?: "ignore", "ignore");
}

static const char *chosen_folder(const Settings *settings) {
    if (settings->of[KEY_RESULTS_FROM].text)
        return settings->of[KEY_RESULTS_FROM].text;
    return wants_deletions(settings) ? "/workspace" : NULL;
}

int client_check_results(Connection *connection, const Settings *settings, Error *error) {
    if (!chosen_folder(settings))
        return 0;
    return client_require_feature(connection, LINK_FEATURE_RESULTS_CHOICE, error);
}

int client_set_results_baseline(Connection *connection, const Settings *settings, Error *error) {
    Question question = {
        .name = "baseline", .feature = LINK_FEATURE_BASELINE, .user = "0", .timeout = BASELINE_TIMEOUT};
    auto_query GuestQuery query = {0};

    fields_add(&question.arguments, "path", chosen_folder(settings) ?: "/workspace");
    int r = client_query_begin(connection, &question, &query, error);
    if (r < 0)
        return r;
    return client_query_pass_over(&query, 0, error);
}

static int ask_for_results(const Fetch *fetch, uint64_t size_max, json_t **ret_reply, Error *error) {
    json_t *arguments =
        json_pack("{s:b,s:I,s:o*,s:b}", "extended", true, "size_max", (json_int_t)size_max, "from",
                  fetch->from ? json_bytes(fetch->from) : NULL, "deletions", fetch->lists_deletions);
    if (!arguments)
        return error_oom(error);

    /* For a job file's results, the reply comes only when the job ends. The job has its own time limits. */
    int r = client_call(fetch->connection, "results", arguments, FOREVER, ret_reply, error);
    if (r < 0 || !fetch->from || json_get_flag(*ret_reply, "chosen"))
        return r;

    /* A supervisor of release 0.1.0 has ignored the choice, and is sending something else. */
    client_abort_download(fetch->connection);
    error_set(error, EREMOTE,
              "the sandbox was started by an older version of sbx, which can neither list deletions "
              "nor take results from another folder");
    return error_reason(error, EREMOTE, "old_agent");
}

static int fetch_once(Fetch *fetch, Error *error) {
    const TreeRules *callers_rules = fetch->callers_rules;
    ON_EXIT(tree_unpacker_free) TreeUnpacker *unpacker = NULL;
    auto_json json_t *start = NULL;

    /* The sender leaves out what does not fit. An old one sends everything, and the unpacker drops it. */
    uint64_t size_max = callers_rules ? MIN(callers_rules->size_max, INT64_MAX) : INT64_MAX;
    int r = ask_for_results(fetch, size_max, &start, error);
    if (r < 0)
        return r;

    TreeRules rules = client_rules_for_results(json_get_number(start, "disk_bytes", 0));
    rules.size_max = MIN(rules.size_max, size_max);
    if (callers_rules) {
        rules.is_jailed = callers_rules->is_jailed;
        rules.mode_added = callers_rules->mode_added;
    }
    r = tree_unpacker_new(fetch->folder, &rules, &unpacker);
    if (r < 0)
        return error_system(error, r, "cannot write to the results folder");

    fetch->salvaged = json_get_flag(start, "salvaged");
    deletions_done(&fetch->deletions);
    r = client_download(fetch->connection, fetch->lists_deletions ? &fetch->deletions : NULL, unpacker,
                        error);
    fetch->report = *tree_unpacker_report(unpacker);
    return r;
}

static int fetch_or_salvage(Fetch *fetch, Error *error) {
    int r = fetch_once(fetch, error);
    /* If the VM died during the copy, a second request salvages the results from its disk. */
    if (r == -ESHUTDOWN && !fetch->salvaged)
        r = fetch_once(fetch, error);
    if (r == -ESHUTDOWN)
        error_set(error, r, "the sandbox has ended or was paused");
    return r;
}

/* A file that the job has replaced by a folder, or the reverse, is in the way until it has been removed. */
static bool failed_for_old_entry(const Fetch *fetch, int result) {
    const TreeReport *report = &fetch->report;

    if (result != -EIO || report->too_large > 0 || report->first_failed_at_sender ||
        !fetch->deletions.has_ended)
        return false;
    return report->first_failed_errno == EISDIR || report->first_failed_errno == ENOTDIR;
}

/* A file that was moved is a deletion and a result. So nothing is removed unless the results have arrived,
 * nor after a salvage, where only one half of a move may have reached the disk. */
static int fetch_and_apply(Fetch *fetch, Error *error) {
    int r = fetch_or_salvage(fetch, error);
    if (!fetch->applies_deletions || fetch->salvaged)
        return r;

    if (failed_for_old_entry(fetch, r)) {
        fetch->has_applied = true;
        fetch->removed = deletions_apply(&fetch->deletions, fetch->folder, &(TreeReport){0});
        *error = (Error){0};
        r = fetch_or_salvage(fetch, error);
    }
    if (r < 0 || fetch->salvaged)
        return r;
    fetch->has_applied = true;
    fetch->removed += deletions_apply(&fetch->deletions, fetch->folder, &fetch->report);
    return tree_report_check(&fetch->report, UINT64_MAX, error);
}

static void add_name(json_t *names, const char *name, size_t *bytes) {
    *bytes += strlen(name);
    if (json_array_size(names) < NAMED_COUNT_MAX && *bytes <= NAMED_BYTES_MAX)
        json_array_append_new(names, json_lossy(name, strlen(name)));
}

/* A folder that is gone stands for all that was in it. Returns how many entries that leaves. */
static uint64_t name_deletions(const DeletionList *list, json_t *names) {
    const char *path = NULL, *folder = NULL;
    uint64_t count = 0;
    size_t bytes = 0;

    while ((path = deletions_next(list, path))) {
        if (folder && text_after(path, folder))
            continue;
        folder = text_suffix(path, "/") ? path : NULL;
        add_name(names, path, &bytes);
        count++;
    }
    return count;
}

static void report_deletions(const Fetch *fetch, json_t *report) {
    json_t *names = json_array();
    char applied[96] = "";

    uint64_t count = name_deletions(&fetch->deletions, names);
    bool was_not_applied = fetch->applies_deletions && !fetch->has_applied && count > 0;
    if (fetch->has_applied)
        snprintf(applied, sizeof applied, " Removed %" PRIu64 " from the results folder.", fetch->removed);
    else if (was_not_applied)
        snprintf(applied, sizeof applied, " Nothing was removed from the results folder.");
    const char *doubt = fetch->deletions.is_partial ? ", and it is not known whether that is all" : "";

    json_t *message =
        json_sprintf("%s The job deleted %" PRIu64 " %s%s.%s", json_get_text(report, "message", ""), count,
                     count == 1 ? "file or folder" : "files or folders", doubt, applied);
    json_object_update_new(report, json_pack("{s:o,s:I,s:o}", "deleted", names, "deleted_count",
                                             (json_int_t)count, "message", message));
    if (fetch->deletions.is_partial || was_not_applied)
        json_object_set_new(report, "complete", json_false());
}

json_t *client_fetch_results(Connection *connection, int folder, const Settings *settings,
                             const TreeRules *rules) {
    ON_EXIT(fetch_done)
    Fetch fetch = {
        .connection = connection,
        .folder = folder,
        .callers_rules = rules,
        .from = chosen_folder(settings),
        .lists_deletions = wants_deletions(settings),
        .applies_deletions = str_equal(settings->of[KEY_RESULTS_DELETIONS].text ?: "", "apply"),
    };
    Error error = {0};

    int r = fetch_and_apply(&fetch, &error);
    json_t *report = client_report_files(&fetch.report, r < 0 ? &error : NULL, fetch.salvaged);
    if (fetch.deletions.has_ended)
        report_deletions(&fetch, report);
    return report;
}

void results_copy_deletions(const json_t *from, json_t *to) {
    const json_t *deleted = json_object_get(from, "deleted");
    size_t bytes = 0;

    if (!json_is_array(deleted))
        return;
    json_t *names = json_array();
    for (size_t i = 0; i < json_array_size(deleted); i++)
        add_name(names, json_string_value(json_array_get(deleted, i)) ?: "", &bytes);
    json_int_t count = (json_int_t)json_get_number(from, "deleted_count", 0);
    json_object_update_new(to, json_pack("{s:o,s:I}", "deleted", names, "deleted_count", count));
}
