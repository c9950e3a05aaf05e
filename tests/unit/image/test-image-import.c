/* Tests the parsers and the limits of `sbxctl image import`. */
#include "test.h"

#include "accounts.h"
#include "command-defaults.h"
#include "image.h"
#include "import-source.h"
#include "oci.h"
#include "tree-usage.h"

#define SEEDED_ROUNDS 2000
#define LINUX "'os': 'linux', 'architecture': '" SBX_ARCHITECTURE "'"

static void sources_are_told_apart(void **state) {
    static const char *const cases[][3] = {
        {"-", "-", ""},
        {"docker://alpine:3", "", "alpine:3"},
        {"docker://[::1]:5000/a@sha256:00", "", "[::1]:5000/a@sha256:00"},
        {"registry.test/team/app", "", "registry.test/team/app"},
        {"localhost/app", "", "localhost/app"},
        {"oci:some dir", "some dir", ""},
        {"oci-archive:a.tar:v1", "a.tar", "v1"},
        {"docker-archive:a.tar:app:v1", "a.tar", "app:v1"},
        {"here:1.tar", "here:1.tar", ""},
    };
    static const char *const refused[][2] = {
        {"alpine:3", "put docker://"},          {"./gone.d/a.tar", "no such file"},
        {"out/gone.tar", "no such file"},       {"docker://", "not a reference"},
        {"docker://--help", "not a reference"}, {"docker://a b", "not a reference"},
        {"oci::v1", "a path must follow"},
    };
    Error error = {0};

    put_text("here:1.tar", "");
    for (EACH(row, cases)) {
        ON_EXIT(import_source_done) ImportSource source = {0};
        assert_accepted(import_source_parse((*row)[0], &source, &error), &error);
        assert_string_equal(source.path ?: "", (*row)[1]);
        assert_string_equal(source.reference ?: "", (*row)[2]);
    }
    for (EACH(row, refused))
        assert_refused(import_source_parse((*row)[0], &(ImportSource){0}, &error), &error, (*row)[1]);
}

static void a_reference_is_never_an_option(void **state) {
    static const char *const starts[] = {"", "docker://", "oci:", "docker-archive:a:"};
    unsigned short seed[3] = {1, 2, 3};
    size_t references = 0;

    for (unsigned i = 0; i < SEEDED_ROUNDS; i++) {
        ON_EXIT(import_source_done) ImportSource source = {0};
        char text[64];
        random_text(seed, stpcpy(text, RANDOM_OF(seed, starts)), 8, "ab.:/-@ ");
        if (import_source_parse(text, &source, &(Error){0}) < 0)
            continue;
        assert_true(source.path ? source.path[0] != '\0' : source.reference != NULL);
        if (!source.reference)
            continue;
        references++;
        assert_true(text_suffix(text, source.reference) && source.reference[0] != '-' &&
                    !strpbrk(source.reference, " \n"));
    }
    assert_true(references > SEEDED_ROUNDS / 50);
}

static int read_config(const char *text, CommandDefaults *defaults, Error *error) {
    auto_json json_t *config = json_of(text);
    return command_defaults_from_config(defaults, config, error);
}

static void a_config_gives_env_and_workdir(void **state) {
    ON_EXIT(command_defaults_done) CommandDefaults defaults = {0};
    Error error = {0};

    assert_ok(read_config("{" LINUX ", 'config': null}", &defaults, &error));
    assert_true(!defaults.environment && !defaults.working_directory);
    assert_ok(read_config(
        "{" LINUX
        ", 'config': {'Env': ['A=1', 'b.c=2', 7, 'D', 'E=x = y', 'A=2'], 'WorkingDir': 'srv//a/../app/.'}}",
        &defaults, &error));
    assert_list(defaults.environment, "A=2|E=x = y");
    assert_int_equal(defaults.dropped_variables, 3);
    assert_string_equal(defaults.working_directory, "/srv/app");

    assert_ok(command_defaults_set_directory(&defaults, "/a/../workspace/app", &error));
    assert_true(defaults.dropped_working_directory && !defaults.working_directory);
    assert_ok(command_defaults_set_directory(&defaults, "/../..", &error));
    assert_string_equal(defaults.working_directory, "/");
    auto_free char *longest = padded("", 'a', WORKING_DIRECTORY_MAX),
                   *longer = padded("/", 'a', WORKING_DIRECTORY_MAX + 1);
    assert_ok(command_defaults_set_directory(&defaults, longest, &error));
    assert_refused(command_defaults_set_directory(&defaults, longer, &error), &error, "at most 1024");
    assert_refused(read_config("{'os': 'linux', 'architecture': 'riscv64'}", &defaults, &error), &error,
                   "it is for linux/riscv64");
}

static void any_working_directory_comes_out_clean(void **state) {
    unsigned short seed[3] = {4, 5, 6};
    size_t kept = 0;

    for (unsigned i = 0; i < SEEDED_ROUNDS; i++) {
        ON_EXIT(command_defaults_done) CommandDefaults once = {0}, twice = {0};
        char text[16], closed[32];
        random_text(seed, text, sizeof text, "/./.a");
        if (command_defaults_set_directory(&once, text, &(Error){0}) < 0 || !once.working_directory)
            continue;
        kept++;
        snprintf(closed, sizeof closed, "%s/", once.working_directory);
        assert_true(closed[0] == '/' && !strstr(closed, "/../") && !strstr(closed, "/./"));
        assert_true(str_equal(closed, "//") || !strstr(closed, "//"));
        assert_ok(command_defaults_set_directory(&twice, once.working_directory, &(Error){0}));
        assert_string_equal(twice.working_directory, once.working_directory);
    }
    assert_true(kept > SEEDED_ROUNDS / 4);
}

static void a_layout_is_read_by_its_digests_alone(void **state) {
    auto_json json_t *config = NULL;
    Error error = {0};

    assert_ok(dir_make("blobs/sha256", 0755));
    put_text("manifest.json", "{\"name\": \"a web page's\"}");
    assert_int_equal(oci_detect_packaging("."), PACKAGING_TREE);
    put_text("oci-layout", "");
    assert_int_equal(oci_detect_packaging("."), PACKAGING_LAYOUT);
    put_text("index.json", "{\"manifests\": [{\"digest\": \"sha256:../../index.json\"}], \"config\": "
                           "{\"digest\": \"sha256:../../index.json\"}}");
    assert_int_equal(oci_read_config(".", &config, &error), -EBADMSG);
    put_text("manifest.json", "[{\"Config\": \"c\", \"Layers\": []}]");
    assert_int_equal(oci_detect_packaging("."), PACKAGING_DOCKER);
}

static void accounts_are_added_only_where_missing(void **state) {
    Error error = {0};

    assert_ok(symlink("nowhere", "passwd") | mkdir("group", 0755));
    assert_int_equal(accounts_complete(".", "/bin/sh", &error), 1);
    assert_file("passwd", "root:*:0:0::/root:/bin/sh\nuser:*:1000:1000::/home/user:/bin/sh\n");
    assert_file("group", "root:*:0:\nuser:*:1000:\n");

    put_text("passwd", "root:x:0:0:::\nnode:x:1000:1000:::");
    put_text("group", "node:x:1000:");
    assert_int_equal(accounts_complete(".", "/bin/sh", &error), 1);
    assert_file("passwd", "root:x:0:0:::\nnode:x:1000:1000:::\nuser:*:1000:1000::/home/user:/bin/sh\n");
    assert_file("group", "node:x:1000:\n");

    put_text("passwd", "root:x:0:0:::\nuser:x:7:7:::\n");
    assert_int_equal(accounts_complete(".", "/bin/sh", &error), 0);
    assert_file("passwd", "root:x:0:0:::\nuser:x:7:7:::\n");
    assert_ok(truncate("passwd", ACCOUNTS_FILE_MAX + 1));
    assert_refused(accounts_complete(".", "/bin/sh", &error), &error, "limit of 1M");
}

static void any_passwd_ends_up_with_both_accounts(void **state) {
    static const char *const pieces[] = {"user", "root", ":", ":x:5:5:::", "\n",
                                         "\r\n", "#",    "+", " ",         "\xff"};
    unsigned short seed[3] = {7, 8, 9};

    for (unsigned i = 0; i < SEEDED_ROUNDS / 4; i++) {
        auto_json json_t *accounts = NULL;
        auto_free char *after = NULL;
        char text[256] = "", *end = text;
        Error error = {0};
        uid_t uid;
        gid_t gid;

        for (size_t n = random_below(seed, 12); n > 0; n--)
            end = stpcpy(end, RANDOM_OF(seed, pieces));
        put_text("passwd", text);
        assert_accepted(
            accounts_complete(".", "/bin/sh", &error) < 0 ? -1 : accounts_read("passwd", &accounts, &error),
            &error);
        auto_json json_t *manifest = json_pack("{s:O}", "accounts", accounts);
        assert_ok(image_find_user(&(Image){.manifest = manifest}, "user", &uid, &gid));
        assert_ok(image_find_user(&(Image){.manifest = manifest}, "root", &uid, &gid));
        assert_ok(file_read(AT_FDCWD, "passwd", MIB, &after, NULL));
        assert_non_null(text_after(after, text));
    }
}

static void the_limits_hold_at_their_edges(void **state) {
    TreeUsage usage = {3 * TREE_BLOCK_SIZE};
    Error error = {0};

    assert_refused(tree_usage_add_file(&usage, UINT64_MAX, &error), &error, "limit of 12K");
    assert_ok(tree_usage_add_file(&usage, TREE_BLOCK_SIZE + 1, &error) |
              tree_usage_add_file(&usage, 0, &error));
    assert_int_equal(tree_usage_add_file(&usage, 0, &error), -EFBIG);
    usage = (TreeUsage){TREE_BYTES_MAX, .files = TREE_FILES_MAX - 1};
    assert_ok(tree_usage_add_file(&usage, 0, &error));
    assert_refused(tree_usage_add_file(&usage, 0, &error), &error, "limit of 500000 files");
}

static void a_tree_is_measured_with_holes_and_without_links(void **state) {
    char path[2 * TREE_DEPTH_MAX + 8] = "t", *end = path + 1;
    TreeUsage usage = {GIB};
    Error error = {0};

    assert_ok(mkdir("t", 0755));
    put_text("t/holes", "");
    assert_ok(truncate("t/holes", MIB) | link("t/holes", "t/again") | symlink("/usr", "t/out"));
    assert_ok(tree_usage_add_tree(&usage, AT_FDCWD, "t", &error));
    assert_true(usage.files == 4 && usage.bytes == MIB + 2 * TREE_BLOCK_SIZE);

    for (unsigned i = 0; i < TREE_DEPTH_MAX; i++)
        end = stpcpy(end, "/d");
    assert_ok(dir_make(path, 0755) | tree_usage_add_tree(&usage, AT_FDCWD, "t", &error));
    stpcpy(end, "/d");
    assert_ok(mkdir(path, 0755));
    assert_refused(tree_usage_add_tree(&usage, AT_FDCWD, "t", &error), &error, "limit of 128 names");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(sources_are_told_apart),
        SCRATCH_TEST(a_reference_is_never_an_option),
        cmocka_unit_test(a_config_gives_env_and_workdir),
        cmocka_unit_test(any_working_directory_comes_out_clean),
        SCRATCH_TEST(a_layout_is_read_by_its_digests_alone),
        SCRATCH_TEST(accounts_are_added_only_where_missing),
        SCRATCH_TEST(any_passwd_ends_up_with_both_accounts),
        cmocka_unit_test(the_limits_hold_at_their_edges),
        SCRATCH_TEST(a_tree_is_measured_with_holes_and_without_links),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
