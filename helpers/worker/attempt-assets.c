#include "attempt-assets.h"

#include "client-files.h"
#include "client-results.h"
#include "client-volume.h"
#include "order.h"
#include "refusal.h"
#include "task-assets.h"
#include "task-queue.h"

static json_t *read_assets(const json_t *row) {
    auto_json json_t *needs = lane_needs(json_get_text(row, "lane", ""));

    return json_incref(json_object_get(needs, "assets"));
}

bool task_has_snapshot(const json_t *row) {
    auto_json json_t *assets = read_assets(row);

    return json_object_get(assets, "snapshot") != NULL;
}

static int add_snapshot(const json_t *assets, const json_t *snapshot, json_t *order, Error *error) {
    static const Key machine_keys[] = {KEY_IMAGE, KEY_VCPUS, KEY_MEMORY, KEY_DISK};
    LoanText name;

    int r = asset_name_here(assets, snapshot, &name, error);
    if (r < 0)
        return r;
    /* The snapshot has these exactly, where the order has whole MiB. */
    for (size_t i = 0; i < COUNT_OF(machine_keys); i++)
        json_object_del(order, order_member(machine_keys[i]));

    /* A clone would inherit its parent's way of pausing, and a task's sandbox must not pause. */
    json_t *members = json_pack("{s:s,s:s,s:s}", order_member(KEY_FROM), name.text, order_member(KEY_ON_IDLE),
                                "stop", order_member(KEY_ON_TTL), "stop");
    if (json_object_update_new(order, members) < 0)
        return error_oom(error);
    return 0;
}

static int add_volumes(const json_t *assets, json_t *order, Error *error) {
    auto_json json_t *words = json_array();
    const json_t *volume;
    LoanText name;
    size_t i;

    json_array_foreach (json_object_get(assets, "volumes"), i, volume) {
        int r = asset_name_here(assets, volume, &name, error);
        if (r < 0)
            return r;
        json_t *word = json_sprintf("%s:%s:%s", name.text, json_get_text(volume, "path", ""),
                                    json_get_flag(volume, "exclusive") ? "rw" : "ro");
        if (json_array_append_new(words, word) < 0)
            return error_oom(error);
    }
    if (json_object_set(order, order_member(KEY_VOLUME), words) < 0)
        return error_oom(error);
    return 0;
}

int assets_add_to_order(const json_t *row, json_t *order, Error *error) {
    auto_json json_t *assets = read_assets(row);
    const json_t *snapshot = json_object_get(assets, "snapshot");

    int r = snapshot ? add_snapshot(assets, snapshot, order, error) : 0;
    if (r < 0)
        return r;
    return add_volumes(assets, order, error);
}

/* The snapshot or the files are at fault for what fails in the guest, so another attempt would not help. */
static int blame_workspace(int code, const char *what, Error *error) {
    if (code != -EIO)
        return code;
    return refuse(error, "bad_workspace", "%s: %s", what, error->message);
}

int assets_prepare_clone(Connection *sandbox, const char *folder, const Settings *settings, Error *error) {
    auto_json json_t *report = NULL;
    char contents[PATH_MAX];

    if (folder) {
        snprintf(contents, sizeof contents, "%s/.", folder);
        int r = client_copy_in(sandbox, contents, "/workspace", NULL, &report, error);
        if (r < 0)
            return blame_workspace(r, "the task's files cannot be copied in", error);
    }

    int r = client_set_results_baseline(sandbox, settings, error);
    /* With the agent of an earlier release, the results also have what the snapshot's sandbox changed. */
    if (r < 0 && has_reason(error, "old_agent")) {
        *error = (Error){0};
        return 0;
    }
    return blame_workspace(r, "the snapshot's files cannot be told from the task's results", error);
}

static bool writes_to_a_volume(const json_t *row) {
    auto_json json_t *assets = read_assets(row);
    const json_t *volume;
    size_t i;

    json_array_foreach (json_object_get(assets, "volumes"), i, volume)
        if (json_get_flag(volume, "exclusive"))
            return true;
    return false;
}

void assets_release_volumes(const json_t *row, Connection *sandbox, Outcome *outcome) {
    Error error = {0};

    if (!writes_to_a_volume(row))
        return;
    if (client_close_volume(sandbox, &error) >= 0 || outcome->status != STATUS_EXITED)
        return;
    *outcome = outcome_new(STATUS_FAILED, "volume_not_flushed", "The command exited, but %s.", error.message);
}
