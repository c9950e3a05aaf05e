/* The parts of a build that need no sandbox. */
#include "build-cache.h"
#include "build-ignore.h"
#include "build-log.h"
#include "build-plan.h"
#include "build-result.h"
#include "default-user.h"
#include "test.h"

#define auto_outline ON_EXIT(outline_done)

static Error error;

static void test_outline_finds_images(void **state) {
    static const struct {
        const char *text, *images;
    } rows[] = {
        {"FROM a\nfrom --platform=linux/amd64 b:1 as c\nFROM c\nFROM scratch\nFROM a", "a|b:1"},
        {"ARG A=x B=\"y\"\nARG C=$A-${B}\nFROM $C\nFROM ${D:-d}\nFROM e${A:+f}${D:+g}", "x-y|d|ef"},
        {"ARG GIVEN=no\nFROM $GIVEN", "yes"},
        {"FROM a$GIVEN\nARG A=x\nFROM b$A", "a|b"},
        {"FROM a AS s\nCOPY --chown=1 --from=b x y\nCOPY --from=0 x y\nCOPY --from=s x --from=c", "a|b"},
        {"FROM a\nRUN --mount=type=bind,from=b,target=/x --mount=from=c true", "a|b|c"},
        {"FROM \\\n  # comment\n\n  a\nRUN x \\ \nFROM b", "a"},
        {"# escape=`\nFROM `\n a\nRUN c:\\\nFROM b", "a|b"},
        {"FROM a\nRUN <<A cat <<-\"B\"\nFROM b\nA\nfrom c\n\tB\nFROM d", "a|d"},
        {"FROM a\nRUN echo \"x <<A\" <<<A $((1 << 2))\nFROM b", "a|b"},
    };

    for (EACH(row, rows)) {
        auto_outline Outline outline = {0};

        assert_accepted(outline_parse(row->text, (char *[]){"GIVEN=yes", NULL}, &outline, &error), &error);
        assert_list(outline.images, row->images);
    }
}

static void test_outline_finds_lines(void **state) {
    static const char text[] =
        BYTE_ORDER_MARK "ARG A\r\nFROM a\r\n\r\nRUN <<E\r\nx\r\nE\r\nRUN a \\\r\n b\r\n"
                        "FROM b\r\n# comment\r\nUSER c\r\n";
    static const struct {
        StepNumber step;
        unsigned line;
    } rows[] = {
        {{1, 1, 3}, 2}, {{1, 2, 3}, 4},  {{1, 3, 3}, 7}, {{2, 1, 2}, 9}, {{2, 2, 2}, 11}, {{2, 2, 4}, 9},
        {{2, 3, 4}, 9}, {{2, 4, 4}, 11}, {{3, 1, 1}, 0}, {{1, 4, 3}, 0}, {{0}, 0},
    };
    auto_free char *normal = dockerfile_normalize(text);
    auto_outline Outline outline = {0};

    assert_accepted(outline_parse(normal, NULL, &outline, &error), &error);
    for (EACH(row, rows))
        assert_int_equal(outline_find_line(&outline, row->step), row->line);
}

static void test_lookalikes_of_blanks_are_refused(void **state) {
    static const struct {
        const char *text, *message;
    } rows[] = {
        {"FROM a\rRUN b\rUSER c\r", NULL},
        {"FROM a\r\r\nRUN b\r\r\nUSER c", NULL},
        {"FROM a\n# \u00a0\nRUN <<E\n\u00a0\r.\nE\nENV A='\u00a0' B=\"\r\"", NULL},
        {"FROM a\nRUN b\rUSER c\n", "line 2 of the Dockerfile has a carriage return"},
        {"FROM a\n\n# b\rUSER c\n", "line 3 of the Dockerfile has a carriage return"},
        {"FROM\u00a0a\n", "line 1 of the Dockerfile has a no-break space"},
        {"FROM a\nENV A='b'\u202fC=d\n", "line 2 of the Dockerfile has a no-break space"},
    };

    for (EACH(row, rows)) {
        auto_free char *normal = dockerfile_normalize(row->text);
        auto_outline Outline outline = {0};

        int r = outline_parse(normal, NULL, &outline, &error);
        if (row->message) {
            assert_int_equal(r, -EINVAL);
            assert_non_null(strstr(error.message, row->message));
            continue;
        }
        assert_accepted(r, &error);
        assert_list(outline.images, "a");
        assert_int_not_equal(outline_find_line(&outline, (StepNumber){1, 3, 3}), 1);
    }
}

static void test_the_text_is_adapted_for_buildah(void **state) {
    static const char text[] =
        "FROM a AS Build\nFROM bu\\\nILD\nCOPY \\\n --link --from=BUILD --link=false x --link\n"
        "RUN --mount=from=build,target=/x <<E\nCOPY --link\nE\n";
    static const char adapted[] =
        "FROM a AS Build\nFROM Bu\\\nild\nCOPY \\\n        --from=Build              x --link\n"
        "RUN --mount=from=Build,target=/x <<E\nCOPY --link\nE\n";
    auto_outline Outline outline = {0};

    assert_accepted(outline_parse(text, NULL, &outline, &error), &error);
    assert_string_equal(outline.adapted, adapted);
    assert_list(outline.images, "a");
    assert_string_equal(outline_find_stage(&outline, "build"), "Build");
    assert_int_equal(outline_parse("ARG S=b\nFROM a AS B\nFROM $S", NULL, &(Outline){0}, &error), -EINVAL);
}

static void test_outline_takes_any_text(void **state) {
    static const char *const pieces[] = {"FROM ", "ARG ", "RUN ", "<<", "-",  "A", "=",       "$",  "{",  "}",
                                         ":",     "\n",   "\\",   " ",  "\"", "#", "--from=", "\t", "AS "};
    unsigned short seed[3] = {14};

    for (int i = 0; i < 20000; i++) {
        auto_outline Outline outline = {0};
        char text[512] = "", *end = text;

        for (size_t n = random_below(seed, 40); n > 0; n--)
            end = stpcpy(end, RANDOM_OF(seed, pieces));
        assert_accepted(outline_parse(text, NULL, &outline, &error), &error);
        STRV_EACH (image, outline.images)
            assert_in_range(strlen(*image), 1, OUTLINE_WORD_MAX);
    }
}

static bool skips(const char *text, const char *path, bool is_folder) {
    auto_strv char **patterns = NULL;

    assert_accepted(ignore_parse(text, strlen(text), &patterns, &error), &error);
    return ignore_skips(patterns, path, is_folder);
}

static void test_ignore_patterns(void **state) {
    static const struct {
        const char *text, *path;
        bool is_folder, is_skipped;
    } rows[] = {
        {"a", "a", false, true},
        {"a", "a/b/c", false, true},
        {"a", "ab", false, false},
        {"a", "b/a", false, false},
        {"/./a//b/../c/", "a/c", false, true},
        {"*.key", "x.key", false, true},
        {"*.key", "d/x.key", false, false},
        {"*/temp?", "d/tempé", false, true},
        {"a?b", "a/b", false, false},
        {"**/*.key", "x.key", false, true},
        {"**/*.key", "d/e/x.key", false, true},
        {"**.key", "d/x.key", false, true},
        {"a/**/b", "a/b", false, true},
        {"a/**/b", "a/x/yb", false, false},
        {"a/**", "a/x/y", false, true},
        {"[a-c][^x]", "by", false, true},
        {"[a-c][^x]", "bx", false, false},
        {"\\*", "a", false, false},
        {"#a", "#a", false, false},
        {".", "a", false, false},
        {BYTE_ORDER_MARK " a \r\nb\r\n", "a", false, true},
        {"*.md\n!README.md", "README.md", false, false},
        {"!README.md\n*.md", "README.md", false, true},
        {"*\n! src", "src/x", false, false},
        {"d\n!d/keep", "d", true, false},
        {"d\n!d/keep", "d/other", true, true},
        {"d\n!d/keep\nd", "d", true, true},
        {"d\n!e/keep", "d", true, true},
        {"*\n!**/*.c", "d/e", true, false},
    };

    for (EACH(row, rows))
        if (skips(row->text, row->path, row->is_folder) != row->is_skipped)
            fail_msg("'%s' is wrong for %s", row->text, row->path);
    assert_refused(ignore_parse(BYTES("a\0"), &(char **){NULL}, &error), &error, "UTF-8");
}

/* Otherwise the walk would lose a file that an exception keeps. */
static void test_all_in_a_skipped_folder_is_skipped(void **state) {
    static const char *const pieces[] = {"a", "b", "/", "*", "**", "?", "\n", "\n!", "[ab]"};
    static const char *const folders[] = {"a", "ab", "a/b", "b/b/a"};
    unsigned short seed[3] = {14};
    unsigned skipped = 0;

    for (int i = 0; i < 20000; i++) {
        char text[128] = "", *end = text, path[32];

        for (size_t n = random_below(seed, 12); n > 0; n--)
            end = stpcpy(end, RANDOM_OF(seed, pieces));
        const char *folder = RANDOM_OF(seed, folders);
        snprintf(path, sizeof path, "%s/%s", folder, RANDOM_OF(seed, folders));
        if (!skips(text, folder, true))
            continue;
        skipped++;
        if (!skips(text, path, false))
            fail_msg("'%s' loses %s", text, path);
    }
    assert_true(skipped > 1000);
}

static int collect_line(void *userdata, const char *line) {
    return strv_add(userdata, line);
}

static void test_log_gives_safe_lines_however_it_is_split(void **state) {
    static const char text[] =
        "STEP 1/2: FROM a\nold[2/3] STEP 4/5: RUN x\r\n\033[2J\ta\0\xff\n\n1%\r2%\rend";

    for (size_t split = 0; split < sizeof text; split++) {
        auto_strv char **lines = NULL;
        ON_EXIT(build_log_done) BuildLog log = {.emit = collect_line, .userdata = &lines};

        assert_ok(build_log_feed(&log, text, split));
        assert_ok(build_log_feed(&log, text + split, sizeof text - 1 - split));
        assert_ok(build_log_flush(&log));
        assert_list(lines, "STEP 1/2: FROM a|old[2/3] STEP 4/5: RUN x|\\x1b[2J\ta\\x00\\xff||1%|2%|end");
        assert_memory_equal(&log.step, (&(StepNumber){2, 4, 5}), sizeof log.step);
        auto_free char *tail = build_log_tail(&log);
        assert_string_equal(tail, "old[2/3] STEP 4/5: RUN x\n\\x1b[2J\ta\\x00\\xff\n\n1%\n2%\nend");
    }
}

static int count_bytes(void *userdata, const char *line) {
    *(uint64_t *)userdata += strlen(line) + 1;
    return 0;
}

static void test_a_flood_is_bounded_and_keeps_its_end(void **state) {
    uint64_t bytes = 0;
    ON_EXIT(build_log_done) BuildLog log = {.emit = count_bytes, .userdata = &bytes};
    auto_free char *flood = padded("", '\1', LOG_SIZE_MAX / 3);

    assert_ok(build_log_feed(&log, flood, strlen(flood)));
    assert_ok(build_log_feed(&log, BYTES("\nlast\n")));
    assert_in_range(bytes, LOG_SIZE_MAX - 5 * LOG_LINE_MAX, LOG_SIZE_MAX + KIB);
    auto_free char *tail = build_log_tail(&log);
    assert_in_range(strlen(tail), 4, LOG_TAIL_MAX);
    assert_non_null(text_suffix(tail, "\nlast"));
}

#define HONEST                                                                                               \
    "{'accounts': [{'name': 'root', 'uid': 0, 'gid': 0}], 'user': 'root', 'environment': ['A=b'], "          \
    "'command': [], 'has_workspace': false}"

static int parse_changed(const char *change, json_t **ret) {
    auto_json json_t *config = json_of(HONEST);

    assert_ok(json_object_update_new(config, json_of(change)));
    auto_free char *text = json_dumps(config, 0);
    error = (Error){0};
    return build_result_parse(text, strlen(text), ret, &error);
}

static void test_a_hostile_description_is_refused(void **state) {
    static const struct {
        const char *change, *cause;
    } rows[] = {
        {"{'user': 'ghost'}", "no account"},
        {"{'user': 'a\\nExecStart=x'}", "no valid name"},
        {"{'accounts': [{'name': 'root', 'uid': -1, 'gid': 0}]}", "malformed"},
        {"{'accounts': [{'name': 'root', 'uid': 0, 'gid': 4294967295}]}", "malformed"},
        {"{'environment': ['=x']}", "ENV"},
        {"{'environment': [1]}", "ENV"},
        {"{'working_directory': 'relative'}", "absolute"},
        {"{'command': [[]]}", "command"},
        {"{'entrypoint': [1]}", "entrypoint"},
        {"{'x': [[[[[]]]]]}", "too large"},
    };
    auto_json json_t *config = NULL;

    for (EACH(row, rows)) {
        assert_refused(parse_changed(row->change, &config), &error, row->cause);
        assert_string_equal(error.reason, "bad_build_result");
    }
    /* These are the owner's to choose, and never the builder's. */
    assert_accepted(parse_changed("{'start_command': 'x', 'memory': '9G', 'build_key': 'k'}", &config),
                    &error);
    assert_json(config, HONEST);
}

static void test_user_becomes_an_account(void **state) {
    static const struct {
        const char *user, *name, *added;
    } rows[] = {
        {"", "root", ""},
        {"app", "app", ""},
        {"5:6", "app", ""},
        {"app:staff", "image-user", "image-user:*:5:50::/app:/bin/sh\n"},
        {"77", "image-user", "image-user:*:77:0::/:/bin/sh\n"},
        {"ghost"},
        {"app:ghosts"},
    };
    static const char passwd[] = "root:x:0:0::/root:/bin/sh\napp:x:5:6::/app:/bin/sh\n";

    put_text("group", "staff:x:50:\n");
    for (EACH(row, rows)) {
        auto_json json_t *answer = json_of("{'accounts': []}");

        put_text("passwd", passwd);
        int r = default_user_add(".", row->user, answer, &error);
        if (!row->name) {
            assert_refused(r, &error, "ghost");
            continue;
        }
        assert_accepted(r, &error);
        assert_string_equal(json_get_text(answer, "user", ""), row->name);
        auto_free char *expected = text_format("%s%s", passwd, row->added);
        assert_file("passwd", expected);
    }
}

static int find_no_image(void *userdata, const char *name, LocalImage *ret, Error *error_) {
    return 0;
}

static char *key_of(BuildRequest request) {
    ON_EXIT(settings_done) Settings settings = {0};
    ON_EXIT(build_plan_done) BuildPlan plan = {0};

    assert_ok(settings_init(&settings, &error));
    request.settings = &settings;
    request.dockerfile = request.dockerfile ?: "FROM a\n";
    request.context_folder = ".";
    request.front.find_image = find_no_image;
    assert_accepted(build_plan_make(&request, &plan, &error), &error);
    return strdup(plan.key);
}

static bool has_key(BuildRequest request, const char *key) {
    auto_free char *own = key_of(request);

    return str_equal(own, key);
}

static void test_the_key_follows_the_inputs(void **state) {
    put_text(".dockerignore", "*.log\n");
    put_text("file", "one");
    auto_free char *key = key_of((BuildRequest){0});

    put_text("ignored.log", "new");
    assert_true(has_key((BuildRequest){.dockerfile = BYTE_ORDER_MARK "FROM a\r\n"}, key));
    assert_true(has_key((BuildRequest){.secrets = &(BuildSecret){"id", "x", 1}, .secret_count = 1}, key));
    assert_false(has_key((BuildRequest){.dockerfile = "FROM b\n"}, key));
    assert_false(has_key((BuildRequest){.arguments = (char *[]){"A=b", NULL}}, key));
    assert_false(has_key((BuildRequest){.target = "t"}, key));
    assert_false(has_key((BuildRequest){.other_inputs = "x"}, key));

    struct stat st;
    assert_ok(stat("file", &st));
    assert_ok(file_write(AT_FDCWD, "file", "two"));
    assert_ok(utimensat(AT_FDCWD, "file", (struct timespec[]){st.st_atim, st.st_mtim}, 0));
    assert_false(has_key((BuildRequest){0}, key));
}

static void test_the_ignore_file_may_not_lead_outside(void **state) {
    static const struct {
        const char *target;
        bool is_accepted;
    } rows[] = {{".gitignore", true}, {"../context-secret", false}, {"missing", false}};
    ON_EXIT(settings_done) Settings settings = {0};
    BuildRequest request = {.dockerfile = "FROM a\n",
                            .settings = &settings,
                            .context_folder = "context",
                            .front.find_image = find_no_image};

    assert_ok(settings_init(&settings, &error));
    assert_ok(mkdir("context", 0755));
    assert_ok(chdir("context"));
    put_text(".gitignore", "*.log\n");
    assert_ok(chdir(".."));
    put_text("context-secret", "password\n");
    for (EACH(row, rows)) {
        ON_EXIT(build_plan_done) BuildPlan plan = {0};

        (void)unlink("context/.dockerignore");
        assert_ok(symlink(row->target, "context/.dockerignore"));
        int r = build_plan_make(&request, &plan, &error);
        assert_list(plan.ignored, row->is_accepted ? "*.log" : "");
        if (!row->is_accepted)
            assert_refused(r, &error, "no file in the context");
    }
}

static void test_a_cache_has_one_owner(void **state) {
    /* This begins the name of each cache of a local user's. A change would orphan those that exist. */
    static const char name[] = "build-cache-0e5751c026e543b2-x";

    assert_true(build_cache_belongs_to(name, NULL));
    assert_false(build_cache_belongs_to(name, "tenant"));
    assert_false(build_cache_belongs_to("ready", NULL));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_outline_finds_images),
        cmocka_unit_test(test_outline_finds_lines),
        cmocka_unit_test(test_lookalikes_of_blanks_are_refused),
        cmocka_unit_test(test_the_text_is_adapted_for_buildah),
        cmocka_unit_test(test_outline_takes_any_text),
        cmocka_unit_test(test_ignore_patterns),
        cmocka_unit_test(test_all_in_a_skipped_folder_is_skipped),
        cmocka_unit_test(test_log_gives_safe_lines_however_it_is_split),
        cmocka_unit_test(test_a_flood_is_bounded_and_keeps_its_end),
        cmocka_unit_test(test_a_hostile_description_is_refused),
        SCRATCH_TEST(test_user_becomes_an_account),
        SCRATCH_TEST(test_the_key_follows_the_inputs),
        SCRATCH_TEST(test_the_ignore_file_may_not_lead_outside),
        cmocka_unit_test(test_a_cache_has_one_owner),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
