/* The parts of a template's build that need no sandbox. Words and scripts are given to a real shell. */
#include "process.h"
#include "template-map.h"
#include "template-name.h"
#include "template-plan.h"
#include "template-registry.h"
#include "template-word.h"
#include "test.h"

#define auto_plan ON_EXIT(template_plan_done)

static Error error;

static void assert_prints(const char *script, const char *expected) {
    auto_free char *output = NULL;

    assert_int_equal(process_run((char *[]){"/bin/sh", "-c", (char *)script, NULL}, -1, &output), 0);
    assert_string_equal(output, expected);
}

static void assert_word_means(const char *word, const char *expected) {
    auto_free char *script = text_format("BASE='b  b'; x=%s; printf '[%%s]' \"$x\"", word);
    auto_free char *bracketed = text_format("[%s]", expected);

    assert_prints(script, bracketed);
}

static void test_only_variables_are_expanded(void **state) {
    static const char *const rows[][2] = {
        {"", ""},
        {"$SET/$BASE/${SET}x/$UNSET.", "it's/b  b/it'sx/."},
        {"${SET:-a}${EMPTY:-b}${SET:+c}${EMPTY:+d}", "it'sbc"},
        {"/lib${BASE:+:$BASE}${UNSET:-'}\"$SET}", "/lib:b  b'\"it's}"},
        {"$(id) `id` $1 $$ \\$SET ${SET ${SET%x} ${} $", "$(id) `id` $1 $$ \\it's ${SET ${SET%x} ${} $"},
        {"${UNSET:-$(id)\n`id`}", "$(id)\n`id`"},
    };
    auto_json json_t *variables = json_pack("{s:s,s:s}", "SET", "'it'\"'\"'s'", "EMPTY", "");

    for (EACH(row, rows)) {
        auto_free char *word = NULL;

        assert_accepted(word_expand((*row)[0], variables, &word, &error), &error);
        assert_word_means(word, (*row)[1]);
    }
}

static void test_any_text_stays_text(void **state) {
    static const char *const pieces[] = {"'",  "\"", "\\", "$(", ")", "`", "\n", " ",
                                         "$ ", "{",  "}",  ";",  "#", "a", "é"};
    unsigned short seed[3] = {16};

    for (int i = 0; i < 100; i++) {
        char text[128] = "", *end = text;
        auto_free char *expanded = NULL;

        for (size_t n = random_below(seed, 30); n > 0; n--)
            end = stpcpy(end, RANDOM_OF(seed, pieces));
        auto_free char *quoted = word_quote(text);
        assert_accepted(word_expand(text, NULL, &expanded, &error), &error);
        assert_string_equal(expanded, quoted);
        assert_word_means(quoted, text);
    }
}

static int make_plan(const json_t *body, const json_t *earlier_state, TemplatePlan *plan) {
    TemplateOrder order = {
        .body = body,
        .base = {.reference = "docker.io/a", .title = "a"},
        .build_id = earlier_state ? "second" : "first",
        .earlier_state = earlier_state,
    };

    return template_plan_make(&order, plan, &error);
}

static void test_a_command_gets_the_folder_and_the_variables(void **state) {
    auto_json json_t *body =
        json_of("{'steps': [{'type': 'ENV', 'args': ['A', 'usr', 'PATH', '/x y:$PATH']},"
                "{'type': 'ENV', 'args': ['A', '$A\\n`id`', 'B', '$A']},"
                "{'type': 'WORKDIR', 'args': ['/$B']}, {'type': 'WORKDIR', 'args': ['lib']}]}");
    auto_plan TemplatePlan plan = {0};

    json_object_set_new(body, "startCmd",
                        json_string("# it's\necho \"$A|$B|$PWD|${PATH%%:*}|$#\" >/dev/fd/3"));
    assert_accepted(make_plan(body, NULL, &plan), &error);
    /* A login shell may print more. */
    auto_free char *script =
        text_format("exec 3>&1 >/dev/null 2>&1\n%s", json_get_text(plan.commands, "start_command", ""));
    assert_prints(script, "usr\n`id`|usr|/usr/lib|/x y|0\n");
}

static void test_bad_steps_are_refused(void **state) {
    static const char *const rows[][2] = {
        {"{'type': 'EXPOSE', 'args': ['80']}", "step 1: its type is"},
        {"{'type': 'RUN'}", "at least 1"},
        {"{'type': 'RUN', 'args': [1]}", "must be strings"},
        {"{'type': 'RUN', 'args': ['id', 'root\\nFROM b']}", "no line end"},
        {"{'type': 'USER', 'args': ['']}", "name of a user"},
        {"{'type': 'WORKDIR', 'args': ['/a\\nRUN id']}", "no line end"},
        {"{'type': 'ENV', 'args': ['A;id', 'b']}", "no name for a variable"},
        {"{'type': 'ENV', 'args': ['A', 'b', 'C']}", "a value for each name"},
        {"{'type': 'COPY', 'args': ['a', 'b']}", "filesHash"},
        {"{'type': 'COPY', 'args': ['a', 'b', '', '7;id'], 'filesHash': 'c'}", "octal"},
    };

    for (EACH(row, rows)) {
        auto_json json_t *body = json_pack("{s:[o]}", "steps", json_of((*row)[0]));
        auto_plan TemplatePlan plan = {0};

        assert_refused(make_plan(body, NULL, &plan), &error, (*row)[1]);
    }
}

static void test_variables_cannot_grow_without_limit(void **state) {
    auto_json json_t *body = json_of("{'steps': [{'type': 'ENV', 'args': ['A', 'a']}]}");
    auto_plan TemplatePlan plan = {0};

    for (int i = 0; i < 64; i++)
        json_array_append_new(json_object_get(body, "steps"),
                              json_of("{'type': 'ENV', 'args': ['A', '$A$A']}"));
    assert_refused(make_plan(body, NULL, &plan), &error, "limit of 96K");
}

static const char *dockerfile_of(const TemplatePlan *plan) {
    return (const char *)buffer_data(&plan->dockerfile);
}

static void test_later_builds_use_the_result_of_a_forced_step(void **state) {
    auto_json json_t *body =
        json_of("{'steps': [{'type': 'RUN', 'args': ['a']}, {'type': 'RUN', 'args': ['b']}]}");
    auto_plan TemplatePlan plain = {0}, forced = {0}, later = {0};
    json_t *second = json_array_get(json_object_get(body, "steps"), 1);

    assert_accepted(make_plan(body, NULL, &plain), &error);
    json_object_set_new(second, "force", json_true());
    assert_accepted(make_plan(body, NULL, &forced), &error);
    json_object_del(second, "force");
    assert_accepted(make_plan(body, forced.state, &later), &error);

    assert_json(json_object_get(forced.state, "salts"), "['', 'first']");
    assert_string_not_equal(dockerfile_of(&plain), dockerfile_of(&forced));
    assert_string_equal(dockerfile_of(&later), dockerfile_of(&forced));
}

static void test_names_become_names_of_images(void **state) {
    static const char *const rows[][2] = {
        {"App", "app"},
        {"Team/app:default", "app"},
        {"app:V1.2", "app:v1.2"},
        {"app:latest", "app:LATEST"},
        {"other/app", NULL},
        {"app:", NULL},
        {":v1", NULL},
        {"a b", NULL},
        {"-a", NULL},
        {"img_0123456789abcdef01234567", NULL},
    };

    for (EACH(row, rows)) {
        TemplateName name;
        ImageName image;

        int r = template_name_parse("team", (*row)[0], &name, &error);
        if (r >= 0)
            r = template_image_name(name.id, name.tag.text, &image, &error);
        assert_int_equal(r >= 0, (*row)[1] != NULL);
        if (r < 0)
            continue;
        assert_string_equal(image.text, (*row)[1]);
        assert_string_equal(template_tag_of_image_name(name.id, image.text), name.tag.text);
    }
    assert_null(template_tag_of_image_name("app", "apple:v1"));
}

static void test_a_long_name_gets_an_id_of_its_own(void **state) {
    char text[TEMPLATE_NAME_MAX + 1] = "";
    TemplateName first, second, by_id;

    memset(text, 'a', TEMPLATE_NAME_MAX);
    assert_accepted(template_name_parse("team", text, &first, &error), &error);
    text[TEMPLATE_NAME_MAX - 1] = 'b';
    assert_accepted(template_name_parse("team", text, &second, &error), &error);
    assert_accepted(template_name_parse("team", first.id, &by_id, &error), &error);
    assert_string_not_equal(first.id, second.id);
    assert_string_equal(by_id.id, first.id);
    assert_refused(template_image_name(first.id, "sixteen-letters-", &(ImageName){0}, &error), &error,
                   "15 char");
}

static void test_an_image_is_always_a_registrys(void **state) {
    static const char *const rows[][2] = {
        {"python", "docker.io/python"},
        {"python:3.13", "docker.io/python:3.13"},
        {"localhost/app", "docker.io/localhost/app"},
        {"dir:/etc", "docker.io/dir:/etc"},
        {"oci-archive:a.b/c", "docker.io/oci-archive:a.b/c"},
        {"ghcr.io/a/b@sha256:00", "ghcr.io/a/b@sha256:00"},
        {"mirror:5000/a", "mirror:5000/a"},
    };
    auto_json json_t *login = json_of("{'type': 'registry', 'username': 'me', 'password': 'secret'}");
    auto_free char *logins = NULL;

    for (EACH(row, rows)) {
        auto_free char *image = NULL;

        assert_accepted(registry_qualify_image((*row)[0], &image, &error), &error);
        assert_string_equal(image, (*row)[1]);
    }
    assert_refused(registry_qualify_image("a AS b", &logins, &error), &error, "not the name");
    assert_accepted(registry_make_logins("mirror:5000/a", login, &logins, &error), &error);
    assert_string_equal(logins, "{\"auths\":{\"mirror:5000\":{\"auth\":\"bWU6c2VjcmV0\"}}}");
}

static void test_the_last_word_of_the_map_wins(void **state) {
    static const char map[] = "base=a ubuntu:22.04=b\tBase=c";
    char image[NAME_LENGTH_MAX + 1];

    assert_accepted(template_map_check(map, &error), &error);
    assert_true(template_map_find(map, "base", image));
    assert_string_equal(image, "c");
    assert_false(template_map_find(map, "ubuntu", image));
    assert_refused(template_map_check("base = dev", &error), &error, "not TEMPLATE=IMAGE");
    assert_refused(template_map_check("base=dev,a=b", &error), &error, "bad name");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_only_variables_are_expanded),
        cmocka_unit_test(test_any_text_stays_text),
        cmocka_unit_test(test_a_command_gets_the_folder_and_the_variables),
        cmocka_unit_test(test_bad_steps_are_refused),
        cmocka_unit_test(test_variables_cannot_grow_without_limit),
        cmocka_unit_test(test_later_builds_use_the_result_of_a_forced_step),
        cmocka_unit_test(test_names_become_names_of_images),
        cmocka_unit_test(test_a_long_name_gets_an_id_of_its_own),
        cmocka_unit_test(test_an_image_is_always_a_registrys),
        cmocka_unit_test(test_the_last_word_of_the_map_wins),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
