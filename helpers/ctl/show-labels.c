/* Shows labels. They are any text, so every byte that a terminal could act on is escaped. */
#include "show-labels.h"

#include "labels.h"
#include "text.h"

/* A character takes up to four bytes, and the escape of a byte takes four. */
#define ESCAPED_LABEL_SIZE (16 * (LABEL_KEY_LENGTH_MAX + LABEL_VALUE_LENGTH_MAX + 1))

Shown show_labels(const json_t *sandbox) {
    char line[sizeof(Shown)] = "";
    const char *key;
    json_t *value;

    json_object_foreach (json_object_get(sandbox, "labels"), key, value) {
        size_t used = strlen(line);
        snprintf(line + used, sizeof line - used, "%s%s=%s", used > 0 ? "," : "", key,
                 json_string_value(value) ?: "");
    }
    return show_text(line[0] ? line : NULL);
}

void print_labels(const json_t *sandbox) {
    const char *heading = "Labels:", *key;
    json_t *value;

    json_object_foreach (json_object_get(sandbox, "labels"), key, value) {
        auto_free char *label = text_format("%s=%s", key, json_string_value(value) ?: "");
        char escaped[ESCAPED_LABEL_SIZE];

        if (!label)
            continue;
        text_escape(escaped, sizeof escaped, label, strlen(label));
        printf("%9s %s\n", heading, escaped);
        heading = "";
    }
}

bool any_has_labels(const json_t *sandboxes) {
    const json_t *sandbox;
    size_t i;

    json_array_foreach (sandboxes, i, sandbox)
        if (json_object_size(json_object_get(sandbox, "labels")) > 0)
            return true;
    return false;
}

void keep_labelled(json_t *sandboxes, const json_t *wanted) {
    for (size_t i = json_array_size(sandboxes); i > 0; i--)
        if (!labels_match(json_object_get(json_array_get(sandboxes, i - 1), "labels"), wanted))
            json_array_remove(sandboxes, i - 1);
}
