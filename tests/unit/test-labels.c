/* Labels: their syntax, their limits and their changes. */
#include "test.h"

#include "labels.h"
#include "stored-labels.h"

static void a_label_is_kept_exactly_or_refused(void **state) {
    unsigned short seed[3] = {2, 4, 6};
    unsigned accepted = 0;

    for (unsigned round = 0; round < 20000; round++) {
        auto_json json_t *labels = NULL;
        Error error = {0};
        char text[24];

        random_text(seed, text, sizeof text, "ab== \n\"");
        const char *equals = strchr(text, '=');
        bool is_valid = equals && equals > text && utf8_valid(text, strlen(text));
        assert_int_equal(labels_set(&labels, text, &error) >= 0, is_valid);
        if (!is_valid)
            continue;
        const char *key = json_object_iter_key(json_object_iter(labels));
        auto_free char *again = text_format("%s=%s", key, json_get_text(labels, key, ""));
        assert_string_equal(again, text);
        assert_null(strchr(key, '='));
        accepted++;
    }
    assert_true(accepted > 1000);
}

static void a_change_removes_and_then_sets(void **state) {
    auto_json json_t *labels = json_of("{'a': '1', 'b': '2', 'c': '3'}"),
                     *removed = json_of("['a', 'b', 'x']");
    auto_json json_t *added = json_of("{'b': '', 'd': '4'}"), *changed = NULL;

    assert_ok(labels_change(labels, removed, added, &changed, &(Error){0}));
    assert_json(changed, "{'b': '', 'c': '3', 'd': '4'}");
    assert_json(labels, "{'a': '1', 'b': '2', 'c': '3'}");
    assert_true(labels_match(changed, added) && labels_match(NULL, NULL));
    assert_false(labels_match(labels, added) || labels_match(NULL, added));
}

static void what_a_supervisor_stored_is_checked(void **state) {
    static const char *const bad[] = {"{'labels': []}", "{'labels': {'a': 1}}", "{'labels': {'': 'x'}}"};
    auto_json json_t *description = json_object(), *good = json_of("{'labels': {'a': 'x'}, 'state': 'x'}");

    for (EACH(text, bad)) {
        auto_json json_t *source = json_of(*text);
        stored_labels_copy(source, description);
        assert_json(description, "{}");
    }
    stored_labels_copy(good, description);
    assert_json(description, "{'labels': {'a': 'x'}}");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_label_is_kept_exactly_or_refused),
        cmocka_unit_test(a_change_removes_and_then_sets),
        cmocka_unit_test(what_a_supervisor_stored_is_checked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
