/* The host has a sandbox's labels, because an admin can change them there. The registry's row has those that
 * the API last set. They count for a sandbox that is older than labels on the host, or whose record is gone.
 */
#include "sandbox-metadata.h"

#include "client-snapshot.h"
#include "description.h"
#include "labels.h"
#include "sql.h"
#include "stored-labels.h"

#define LIST_SEPARATORS " \t\r\n,\"'"

/* A paused sandbox can outlast its record, and a resume that failed leaves a record that says little. */
static void add_from_pause(json_t *sandbox, json_t *found) {
    auto_json json_t *info = NULL;
    Error ignored = {0};

    auto_close int pause =
        client_open_snapshot(json_get_text(sandbox, "name", ""), SNAPSHOT_PAUSED, &ignored);
    if (pause < 0 || snapshot_read(pause, &info, &ignored) < 0)
        return;
    stored_labels_add_from_snapshot(pause, found);
    const json_t *settings = json_object_get(json_object_get(info, "machine"), "settings");
    json_object_set(sandbox, "image", json_object_get(settings, key_name(KEY_IMAGE)));
}

static json_t *metadata_of(const json_t *row, const json_t *found) {
    json_t *labels = json_object_get(found, "labels"), *merged = NULL;

    if (labels && !json_get_flag(found, "labels_partial"))
        return json_incref(labels);
    auto_json json_t *registered = sql_json(row, "metadata");
    if (labels_change(registered, NULL, labels, &merged, &(Error){0}) < 0)
        return TAKE(registered);
    return merged;
}

static void describe_list(const json_t *traffic, const char *member, json_t *sandbox) {
    auto_free char *text = strdup(json_get_text(traffic, member, ""));
    char *rest = text, *word;

    if (!text || !text[0])
        return;
    json_t *list = json_array();
    while ((word = strtok_r(NULL, LIST_SEPARATORS, &rest)))
        json_array_append_new(list, json_string(word));
    json_object_set_new(sandbox, member, list);
}

void describe_updatable_members(const json_t *row, const json_t *facts, json_t *sandbox) {
    auto_json json_t *found = json_object();

    stored_labels_copy(facts, found);
    if (str_equal(json_get_text(sandbox, "state", ""), "paused") && !json_object_get(facts, "image"))
        add_from_pause(sandbox, found);
    json_object_set_new(sandbox, "metadata", metadata_of(row, found));
    json_object_set_new(sandbox, "idle_seconds", describe_seconds(facts, "idle_usec"));
    describe_list(json_object_get(facts, "traffic"), "allow", sandbox);
    describe_list(json_object_get(facts, "traffic"), "deny", sandbox);
}

bool sandbox_filter_is_empty(const SandboxFilter *filter) {
    return !filter->metadata && !filter->state && !filter->image && filter->created_after <= 0;
}

static bool member_matches(const json_t *sandbox, const char *member, const char *wanted) {
    return !wanted || str_equal(json_get_text(sandbox, member, ""), wanted);
}

bool sandbox_filter_matches(const SandboxFilter *filter, const json_t *sandbox) {
    if (!member_matches(sandbox, "state", filter->state) || !member_matches(sandbox, "image", filter->image))
        return false;
    if (json_number_value(json_object_get(sandbox, "created")) <= filter->created_after)
        return false;
    return labels_match(json_object_get(sandbox, "metadata"), filter->metadata);
}
