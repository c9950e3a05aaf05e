/* Tests a recipe's Copy= lines, from their text to the copied files. */
#include "test-image.h"

#include <limits.h>
#include <sched.h>
#include <sys/mount.h>

#include "recipe.h"

#define auto_recipe ON_EXIT(recipe_done)

static char *const folders[] = {"etc", "usr", NULL};

static void a_source_is_relative_to_the_file_that_names_it(void **state) {
    auto_recipe Recipe recipe = {0};
    Error error = {0};

    assert_int_equal(dir_make("etc/top.conf.d", 0755) | dir_make("usr", 0755), 0);
    put_text("usr/top.conf",
             "[Image]\nCopy=reset /a\nCopy=\nCopy=\"my app\" /opt/\nRun=one\nCopy=/srv/x /x\n");
    put_text("etc/top.conf.d/more.conf", "[Image]\nRun=two\nCopy=pip.conf /etc/pip.conf\n");
    assert_int_equal(recipe_load(folders, "top", NULL, &recipe, &error), 0);

    const RecipeCopy *copies = recipe.copies.items;
    assert_int_equal(recipe.copies.count, 3);
    assert_string_equal(copies[0].source, "usr/my app");
    assert_string_equal(copies[1].source, "/srv/x");
    assert_string_equal(copies[2].source, "etc/top.conf.d/pip.conf");
    for (size_t i = 0; i < 3; i++)
        assert_int_equal(copies[i].commands_before, i);

    assert_int_equal(recipe_copies_resolve(&recipe.copies, &error), -ENOENT);
    assert_holds(error.message, "usr/top.conf:4: Copy=: cannot read usr/my app");
}

static void a_copy_outlives_a_reset_of_the_commands(void **state) {
    auto_recipe Recipe recipe = {0};
    Error error = {0};

    put_text("r.conf", "[Image]\nRun=one\nRun=two\nCopy=a /a\nRun=\n");
    assert_int_equal(recipe_load(folders, "any", "r.conf", &recipe, &error), 0);
    assert_int_equal(recipe.copies.items[0].commands_before, 0);
}

static void the_number_of_copies_is_limited(void **state) {
    ON_EXIT(recipe_copies_done) RecipeCopies copies = {0};
    ConfEntry entry = {.path = "r.conf", .value = "a /a"};
    Error error = {0};

    for (size_t i = 0; i < RECIPE_COPIES_MAX; i++)
        assert_int_equal(recipe_copies_add(&copies, &entry, 0, &error), 0);
    assert_int_equal(recipe_copies_add(&copies, &entry, 0, &error), -E2BIG);
}

/* The target is below the test's own folder, which stands in for the image. */
static void add_copy(RecipeCopies *copies, const char *source, const char *target) {
    char here[PATH_MAX];

    assert_non_null(getcwd(here, sizeof here));
    auto_free char *value = text_format("%s '%s/image/%s'", source, here, target);
    ConfEntry entry = {.path = "r.conf", .value = value};
    assert_int_equal(recipe_copies_add(copies, &entry, 0, &(Error){0}), 0);
}

static void assert_file(const char *path, mode_t mode) {
    struct stat st;

    assert_int_equal(lstat(path, &st), 0);
    assert_int_equal(st.st_mode, mode);
    assert_int_equal(st.st_uid, 0);
}

static void files_and_folders_are_merged_into_the_image(void **state) {
    ON_EXIT(recipe_copies_done) RecipeCopies copies = {0};
    Error error = {0};

    if (unshare(CLONE_NEWNS) < 0)
        skip();
    /* It lacks open_tree(). */
    skip_under_user_emulation();
    assert_int_equal(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), 0);
    assert_int_equal(mount("test", "/run", "tmpfs", 0, NULL), 0);

    assert_int_equal(dir_make("image/usr/bin", 0755) | symlink("usr/bin", "image/bin"), 0);
    assert_int_equal(dir_make("tree/bin", 0700) | symlink("/etc/shadow", "tree/link"), 0);
    put_text("tree/bin/tool", "tool");
    assert_int_equal(chown("tree/bin/tool", 1234, 1234) | chmod("tree/bin/tool", 0750), 0);
    assert_int_equal(chmod("tree", 0700) | symlink("tree/bin/tool", "alias"), 0);
    add_copy(&copies, "tree", "");
    add_copy(&copies, "alias", "usr");
    add_copy(&copies, "alias", "new $folder/");
    add_copy(&copies, "alias", "deep/er/name");

    assert_int_equal(recipe_copies_resolve(&copies, &error), 0);
    assert_int_equal(recipe_copies_mount(&copies, "", &error), 0);
    assert_int_equal(unlink("/run/sbx-copy/0/link"), -1);
    assert_int_equal(errno, EROFS);
    assert_int_equal(recipe_copies_run(&copies, 0, &error), 0);

    assert_file("image", S_IFDIR | 0755);
    assert_file("image/bin", S_IFLNK | 0777);
    assert_file("image/usr/bin", S_IFDIR | 0755);
    assert_file("image/link", S_IFLNK | 0777);
    STRV_EACH (path, ((char *[]){"image/usr/bin/tool", "image/usr/alias", "image/new $folder/alias",
                                 "image/deep/er/name", NULL}))
        assert_file(*path, S_IFREG | 0750);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_source_is_relative_to_the_file_that_names_it),
        SCRATCH_TEST(a_copy_outlives_a_reset_of_the_commands),
        cmocka_unit_test(the_number_of_copies_is_limited),
        SCRATCH_TEST(files_and_folders_are_merged_into_the_image),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
