/* Reads stored labels. A supervisor wrote them, and a guest may have taken it over, so they are checked. */
#include "stored-labels.h"

#include "file.h"
#include "labels.h"
#include "snapshot.h"

void stored_labels_copy(const json_t *source, json_t *description) {
    json_t *labels = json_object_get(source, "labels");

    if (!labels || labels_check(labels, &(Error){0}) < 0)
        return;
    json_object_set(description, "labels", labels);
    if (json_get_flag(source, "labels_partial"))
        json_object_set_new(description, "labels_partial", json_true());
}

static void add_from_file(int folder, const char *path, size_t limit, json_t *description) {
    auto_json json_t *source = NULL;
    auto_free char *text = NULL;
    size_t size;

    if (file_read(folder, path, limit, &text, &size) < 0)
        return;
    if (json_parse_object(text, size, &source) < 0)
        return;
    stored_labels_copy(source, description);
}

void stored_labels_add_from_run(int run, json_t *description) {
    add_from_file(run, RUN_DATA "/" RUN_LABELS, JSON_FILE_MAX, description);
}

void stored_labels_add_from_snapshot(int snapshot, json_t *description) {
    add_from_file(snapshot, part_names[PART_SANDBOX], SNAPSHOT_SANDBOX_MAX, description);
}
