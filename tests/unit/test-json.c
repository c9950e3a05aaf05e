/* Tests the conventions that sbx adds to jansson. */
#include "test.h"

#include "value.h"

static void only_one_unambiguous_object_is_parsed(void **state) {
    static const char *const wrong[] = {
        "", "[]", "1", "{", "{}{}", "{\"a\":1,\"a\":2}", "{\"a\":\"x\\u0000y\"}", "{\"a\":\"\xff\"}"};
    auto_free char *deep = padded("{\"a\":", '[', 100000);
    auto_json json_t *value = NULL;

    for (EACH(text, wrong))
        assert_int_equal(json_parse_object(*text, strlen(*text), &value), -EBADMSG);
    assert_int_equal(json_parse_object(deep, strlen(deep), &value), -EBADMSG);
    assert_null(value);
    assert_ok(json_parse_object("{\"a\":1}beyond", 7, &value));
    assert_json(value, "{'a': 1}");
}

static void a_member_of_another_type_gives_the_fallback(void **state) {
    auto_json json_t *object = json_of("{'text': '1', 'number': 1, 'real': 1.5, 'flag': true}");

    assert_string_equal(json_get_text(object, "text", "no"), "1");
    assert_string_equal(json_get_text(object, "number", "no"), "no");
    assert_int_equal(json_get_number(object, "number", 9), 1);
    assert_int_equal(json_get_number(object, "text", 9), 9);
    assert_int_equal(json_get_number(object, "real", 9), 9);
    assert_int_equal(json_get_number(NULL, "number", 9), 9);
    assert_true(json_get_flag(object, "flag") && !json_get_flag(object, "number"));
}

static void a_negative_number_is_never_a_huge_one(void **state) {
    auto_json json_t *object = json_of("{'minus': -1, 'least': -9223372036854775808, 'zero': 0}");

    assert_int_equal(json_get_number(object, "minus", 9), 9);
    assert_int_equal(json_get_number(object, "least", 9), 9);
    assert_int_equal(json_get_number(object, "zero", 9), 0);
}

static void a_limit_of_forever_survives(void **state) {
    auto_json json_t *object = json_pack("{s:I,s:i}", "none", (json_int_t)FOREVER, "zero", 0);

    assert_true(json_get_limit(object, "none", 9) == FOREVER);
    assert_int_equal(json_get_limit(object, "zero", 9), 0);
    assert_int_equal(json_get_limit(object, "absent", 9), 9);
}

static void any_bytes_survive_a_file(void **state) {
    auto_strv char **list = NULL, **copy = NULL;
    auto_json json_t *read = NULL;
    unsigned short seed[3] = {16};

    for (int i = 0; i < 1000; i++) {
        char text[20];
        random_text(seed, text, sizeof text, "a\"\\\n");
        assert_ok(strv_add(&list, text));
    }
    auto_json json_t *object = json_pack("{s:o}", "list", json_from_strv(list));
    assert_ok(json_write_file(AT_FDCWD, "f", 0600, object));
    assert_int_equal(json_write_file(AT_FDCWD, "f", 0600, NULL), -ENOMEM);
    assert_ok(json_read_file(AT_FDCWD, "f", &read));
    assert_ok(json_to_strv(json_object_get(read, "list"), &copy));
    assert_same_lists(copy, list);
}

static void bytes_are_text_where_they_can_be(void **state) {
    auto_json json_t *forms = json_pack("[oooo]", json_bytes("caf\u00e9"), json_bytes("caf\xe9"),
                                        json_base64("\0", 1), json_lossy(BYTES("\u00e9\xff\xe2\x82")));

    assert_json(forms, "['caf\u00e9', {'base64': 'Y2Fm6Q=='}, 'AA==', '\u00e9\ufffd\ufffd\ufffd']");
}

static void what_is_no_list_of_strings_is_refused(void **state) {
    static const char *const wrong[] = {
        "'a'", "[1]", "[null]", "[{}]", "[{'base64': '!!!!'}]", "[{'base64': 'YQ'}]", "[{'base64': 'YQBi'}]"};
    auto_strv char **list = NULL;
    auto_json json_t *many = json_array();

    for (EACH(text, wrong)) {
        auto_json json_t *value = json_of(*text);
        assert_int_equal(json_to_strv(value, &list), -EBADMSG);
    }
    for (int i = 0; i <= WORDS_MAX; i++)
        json_array_append_new(many, json_string(""));
    assert_int_equal(json_to_strv(many, &list), -E2BIG);
    assert_ok(json_to_strv(NULL, &list));
    assert_null(list);
}

static void printing_gives_one_line_of_ascii(void **state) {
    auto_json json_t *value = json_pack("[o,f]", json_lossy(BYTES("\0\n\033\xc2\x9b")), 0.1);
    auto_close int saved = dup(STDOUT_FILENO), file = creat("out", 0600);

    assert_ok(fflush(stdout));
    assert_ok(dup2(file, STDOUT_FILENO));
    int r = json_print(value);
    assert_ok(dup2(saved, STDOUT_FILENO) | r);
    assert_file("out", "[\"\\u0000\\n\\u001B\\u009B\", 0.1]\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_one_unambiguous_object_is_parsed),
        cmocka_unit_test(a_member_of_another_type_gives_the_fallback),
        cmocka_unit_test(a_negative_number_is_never_a_huge_one),
        cmocka_unit_test(a_limit_of_forever_survives),
        SCRATCH_TEST(any_bytes_survive_a_file),
        cmocka_unit_test(bytes_are_text_where_they_can_be),
        cmocka_unit_test(what_is_no_list_of_strings_is_refused),
        SCRATCH_TEST(printing_gives_one_line_of_ascii),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
