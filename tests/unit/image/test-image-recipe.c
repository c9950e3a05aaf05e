/* Tests the reading of recipes. */
#include "test-image.h"

#include "recipe.h"

#define auto_recipe ON_EXIT(recipe_done)

static char *const folders[] = {"etc", "usr", NULL};

static void the_shipped_recipes_load(void **state) {
    auto_recipe Recipe recipe = {0};
    Error error = {0};

    assert_int_equal(recipe_load((char *[]){SHIPPED_RECIPES, NULL}, "python", NULL, &recipe, &error), 0);
    assert_string_equal(recipe.packages[0], "iproute2");
    assert_string_equal(recipe.kernel, KERNEL_PACKAGE_DEFAULT);
    assert_int_equal(recipe.memory, 512 * MIB);
    STRV_EACH (name, ((char *[]){"data", "dev", "go", "node", "rust", "builder", NULL})) {
        recipe_done(&recipe);
        assert_int_equal(recipe_load((char *[]){SHIPPED_RECIPES, NULL}, *name, NULL, &recipe, &error), 0);
        assert_int_equal(recipe.memory, GIB);
    }
    assert_string_equal(recipe.suite, "trixie");
}

static void options_add_to_a_recipe(void **state) {
    auto_recipe Recipe recipe = {0};
    Error error = {0};

    put_text("r.conf", "[Image]\nPackages=a\nPip=six rich[jupyter]>=13 \"b; os_name=='posix'\"\n");
    assert_int_equal(recipe_load(folders, "any", "r.conf", &recipe, &error), 0);
    assert_int_equal(recipe_add(&recipe, "Packages", "b c", &error), 0);
    assert_int_equal(recipe_add(&recipe, "Pip", "Django==5.0", &error), 0);
    assert_int_equal(recipe_add(&recipe, "Kernel", "/a b/linux.deb", &error), 0);
    assert_list(recipe.packages, "a|b|c");
    assert_list(recipe.pip, "six|rich[jupyter]>=13|b; os_name=='posix'|Django==5.0");
    assert_string_equal(recipe.kernel, "/a b/linux.deb");
    assert_int_equal(recipe_add(&recipe, "Pip", "--index-url=x", &error), -EINVAL);
}

static void the_admin_overrides_and_extends(void **state) {
    auto_recipe Recipe recipe = {0};
    Error error = {0};

    assert_int_equal(dir_make("etc/top.conf.d", 0755) | dir_make("usr", 0755), 0);
    put_text("usr/low.conf", "[Image]\nPackages=hidden\n");
    put_text("etc/low.conf", "[Image]\nPackages=a\nOmit=x\nMemory=1G\nRun=one\n");
    put_text("usr/top.conf", "\xef\xbb\xbf[Image]\r\nBase = low\r\nPackages = b \\\r\n c\r\nMemory=2G\r\n");
    put_text("etc/top.conf.d/more.conf", "[Image]\nOmit=\nEnvironment=\"A=b c\" D=\nRun=two | 'three'\n");
    assert_int_equal(recipe_load(folders, "top", NULL, &recipe, &error), 0);
    assert_list(recipe.packages, "a|b|c");
    assert_list(recipe.omitted, "");
    assert_list(recipe.environment, "A=b c|D=");
    assert_list(recipe.commands, "one|two | 'three'");
    assert_list(recipe.command_places, "etc/low.conf:5|etc/top.conf.d/more.conf:4");
    assert_int_equal(recipe.memory, 2 * GIB);
}

static void faults_name_their_line_and_fix(void **state) {
    static const char *const cases[][2] = {
        {"", "'r.conf' is empty"},
        {"Packages=a", "r.conf:1: Packages= is outside [Image]"},
        {"[Image]\nPackage=a", "r.conf:2: unknown key Package=; the nearest is Packages="},
        {"[Image]\nPackages=a,b", "r.conf:2: Packages=: 'a,b' is not a package name"},
        {"[Image]\nKernel=--purge", "r.conf:2: Kernel=: '--purge' is not a package name"},
        {"[Image]\nKernel=out/vmlinux", "is a relative path"},
        {"[Image]\nPip=-r list", "r.conf:2: Pip=: '-r' is not a requirement"},
        {"[Image]\nPip=a,b", "'a,b' is not a requirement"},
        {"[Image]\nPip=dist/a.whl", "is not a requirement"},
        {"[Image]\n\nMemory=lots", "r.conf:3: Memory=: "},
        {"[Image]\nMemory=512", "such as 512M"},
        {"[Image]\nExclude=usr/share", "not a path below /"},
        {"[Image]\nExclude=/..", "not a path below /"},
        {"[Image]\nEnvironment=A", "KEY=VALUE"},
        {"[Image]\nBase=gone", "r.conf:2: there is no recipe 'gone'; write etc/gone.conf"},
        {"[Image]\nSuite=--mode", "r.conf:2: Suite=: '--mode' is not a suite"},
        {"[Image]\nCopy=app", "r.conf:2: Copy=: give one path on the host and one in the image"},
        {"[Image]\nCopy=my app /opt", "put a path with a space in quotes"},
        {"[Image]\nCopy=app opt", "'opt' is a relative path"},
        {"[Image]\nCopy=app /workspace", "would hide /workspace"},
        {"[Image]\nCopy=app /opt/..//dev/x", "would hide /dev/x"},
        {"FROM debian\nRUN true\n", "r.conf is a Dockerfile and not a recipe; give it with --file"},
        {"\xef\xbb\xbf# syntax=x\r\n\r\n arg V=1\r\nFROM a:$V\r\n", "r.conf is a Dockerfile"},
        {"[Image]\nBase=r", "in a circle"},
        {"[Image]\nPackages=a\nBase=r", "as the first key"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        auto_recipe Recipe recipe = {0};
        Error error = {0};
        put_text("r.conf", cases[i][0]);
        assert_true(recipe_load(folders, "any", "r.conf", &recipe, &error) < 0);
        assert_holds(error.message, cases[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_shipped_recipes_load),
        SCRATCH_TEST(the_admin_overrides_and_extends),
        SCRATCH_TEST(options_add_to_a_recipe),
        SCRATCH_TEST(faults_name_their_line_and_fix),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
