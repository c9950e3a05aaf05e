/* The names of built images, and what a configuration may hold. */
#include "built-image.h"
#include "test.h"

#define ID "img_abcdefghijkmnpqrstuvwxyz"

static void a_name_is_one_entry_of_a_folder_and_never_an_id(void **state) {
    static const char *const pieces[] = {"a", "Z9", ":", ".", "..", "/", "-", " ", ":latest", "\n", ID};
    unsigned short seed[3] = {4, 5, 6};
    unsigned accepted = 0;

    for (int round = 0; round < 20000; round++) {
        char text[4 * sizeof ID] = "";
        ImageName name, again;

        for (long count = nrand48(seed) % 5; count > 0; count--) {
            size_t used = strlen(text);
            snprintf(text + used, sizeof text - used, "%s", pieces[(size_t)nrand48(seed) % COUNT_OF(pieces)]);
        }
        if (built_image_parse_name(text, &name, &(Error){0}) < 0)
            continue;
        accepted++;
        assert_null(strpbrk(name.text, "/ \n"));
        assert_false(built_image_has_id(name.text));
        assert_true(name_valid(built_image_untagged(name.text).text));
        assert_ok(built_image_parse_name(name.text, &again, &(Error){0}));
        assert_string_equal(again.text, name.text);
    }
    assert_in_range(accepted, 1000, 19000);
}

static void a_lent_name_leads_back_to_its_image_and_owner(void **state) {
    static const char *const not_lent[] = {ID, ID ".", ID ".4294967295", ID ".-1", ID "x.1", "app.1000"};
    ImageName id;
    uid_t owner;

    assert_true(built_image_parse_lent_name(built_image_lent_name(ID, 1000).text, &id, &owner));
    assert_string_equal(id.text, ID);
    assert_int_equal(owner, 1000);
    for (EACH(text, not_lent))
        assert_false(built_image_parse_lent_name(*text, &id, &owner));
}

static int read_config(const char *text, Error *error) {
    ON_EXIT(image_done) Image image = {0};

    assert_ok(file_replace(AT_FDCWD, part_names[PART_SANDBOX], 0644, text, strlen(text)));
    return built_image_read(AT_FDCWD, &image, error);
}

#define FORMAT_1 "{\"format\":1,\"architecture\":\"" SBX_ARCHITECTURE "\","

/* Root reads the planner's messages. */
static void a_refusal_quotes_nothing_of_the_configuration(void **state) {
    static const char *const refused[] = {
        "MARK",
        "{\"format\":1,\"architecture\":\"MARK\"}",
        "{\"user\":\"MARK\"}",
        "{\"format\":2,\"user\":\"MARK\"}",
        FORMAT_1 "\"user\":\"MARK MARK\"}",
        FORMAT_1 "\"user\":7}",
        FORMAT_1 "\"memory\":\"MARK\"}",
        FORMAT_1 "\"memory\":\"1K\"}",
        FORMAT_1 "\"environment\":[\"MARK\"]}",
        FORMAT_1 "\"start_command\":[\"MARK\"]}",
        FORMAT_1 "\"ready_timeout_usec\":1}",
    };

    assert_ok(read_config(FORMAT_1 "\"user\":\"MARK\",\"memory\":\"1G\"}   ", &(Error){0}));
    for (EACH(text, refused)) {
        Error error = {0};

        assert_true(read_config(*text, &error) < 0);
        assert_string_equal(error.reason, "bad_image");
        assert_null(strstr(error.message, "MARK"));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_is_one_entry_of_a_folder_and_never_an_id),
        cmocka_unit_test(a_lent_name_leads_back_to_its_image_and_owner),
        SCRATCH_TEST(a_refusal_quotes_nothing_of_the_configuration),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
