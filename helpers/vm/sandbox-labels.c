/* Keeps the sandbox's labels, and a copy of them in the run's record for when the sandbox has ended. */
#include "sandbox-labels.h"

#include "labels.h"
#include "paths.h"
#include "sandbox-spec.h"
#include "stored-labels.h"

static json_t *labels;
static bool is_partial; /* See stored-labels.h. */

static json_t *describe(json_t *values, bool partial) {
    return json_pack("{s:o,s:o*}", "labels", values ? json_incref(values) : json_object(), "labels_partial",
                     partial ? json_true() : NULL);
}

static int write_to_record(json_t *values, bool partial) {
    auto_json json_t *content = describe(values, partial);

    return json_write_file(sandbox_files()->run_data, RUN_LABELS, 0644, content);
}

void sandbox_labels_init(void) {
    /* sbx-disk has checked them. */
    (void)labels_set_all(&labels, sandbox_spec()->settings.of[KEY_LABEL].list, &(Error){0});
    if (labels)
        (void)write_to_record(labels, false);
}

void sandbox_labels_done(void) {
    json_decref(TAKE(labels));
    is_partial = false;
}

int sandbox_labels_prepare(const json_t *request, json_t **ret, Error *error) {
    const json_t *kept = json_get_flag(request, "replace_labels") ? NULL : labels;

    int r = labels_change(kept, json_object_get(request, "remove_labels"), json_object_get(request, "labels"),
                          ret, error);
    if (r < 0)
        return error_reason(error, r, "bad_request");
    return 0;
}

int sandbox_labels_apply(const json_t *request, Error *error) {
    bool partial = is_partial && !json_get_flag(request, "replace_labels");
    auto_json json_t *changed = NULL;

    int r = sandbox_labels_prepare(request, &changed, error);
    if (r < 0)
        return r;
    bool is_same = labels ? json_equal(labels, changed) : json_object_size(changed) == 0;
    if (is_same && partial == is_partial)
        return 0;
    r = write_to_record(changed, partial);
    if (r < 0) {
        error_system(error, r, "cannot store the labels in " SBX_RUNS_DIR);
        return error_reason(error, r, r == -ENOSPC ? "no_space" : "host_error");
    }
    json_decref(labels);
    labels = TAKE(changed);
    is_partial = partial;
    return 0;
}

void sandbox_labels_describe(json_t *object) {
    json_object_update_new(object, describe(labels, is_partial));
}

int sandbox_labels_restore(const json_t *saved, Error *error) {
    StartKind kind = sandbox_spec()->start_kind;
    json_t *kept = json_object_get(saved, "labels");

    if (kind != START_PAUSED && kind != START_FORK)
        return 0;
    int r = labels_check(kept, error);
    if (r < 0)
        return r;
    is_partial = !kept || json_get_flag(saved, "labels_partial");
    if (kept) {
        json_decref(labels);
        labels = json_incref(kept);
    }
    (void)write_to_record(labels, is_partial);
    return 0;
}

char *sandbox_labels_text(void) {
    if (json_object_size(labels) == 0)
        return NULL;
    return json_dumps(labels, JSON_COMPACT | JSON_SORT_KEYS | JSON_ENSURE_ASCII);
}
