/* `sbxctl image build`: makes an image from a recipe and Debian's packages.
 *
 * A recipe and its packages are trusted: their scripts run as root on the host. The build's namespaces only
 * make sure that no mount or process is left behind. */
#include "build-image.h"

#include <sys/mount.h>

#include "accounts.h"
#include "apt-settings.h"
#include "debian-release.h"
#include "environment.h"
#include "external-tool.h"
#include "file.h"
#include "guest-kernel.h"
#include "image-draft.h"
#include "image.h"
#include "isolated-step.h"
#include "paths.h"
#include "pip.h"
#include "recipe.h"
#include "rootfs.h"
#include "text.h"
#include "version-files.h"
#include "work-folder.h"

#define OS_RELEASE "/etc/os-release"

typedef struct Build {
    const char *name;
    const char *suite;
    HostRelease host;
    Recipe recipe;
    ImageDraft draft;
} Build;

static void build_done(Build *build) {
    recipe_done(&build->recipe);
    image_draft_done(&build->draft);
}

static int add_options_to_recipe(const ImageOptions *options, Recipe *recipe, Error *error) {
    int r;

    STRV_EACH (list, options->packages) {
        r = recipe_add(recipe, "Packages", *list, error);
        if (r < 0)
            return error_prefix(error, r, "--packages");
    }
    STRV_EACH (list, options->pip) {
        r = recipe_add(recipe, "Pip", *list, error);
        if (r < 0)
            return error_prefix(error, r, "--pip");
    }
    if (options->kernel) {
        r = recipe_add(recipe, "Kernel", options->kernel, error);
        if (r < 0)
            return error_prefix(error, r, "--kernel");
    }
    if (options->memory > 0)
        recipe->memory = options->memory;
    return environment_merge(&recipe->environment, options->environment, error);
}

static int load_recipe(const ImageOptions *options, Recipe *recipe, Error *error) {
    static char *const folders[] = {SBX_CONF_DIR "/recipes", SBX_DATA_DIR "/recipes", NULL};
    const char *name = options->base ?: options->name;

    int r = image_check_name(name, error);
    if (r < 0)
        return r;
    r = recipe_load(folders, name, options->recipe_file, recipe, error);
    if (r < 0)
        return r;
    r = add_options_to_recipe(options, recipe, error);
    if (r < 0)
        return r;

    /* Report a missing file here, and not after minutes of installing packages. */
    r = recipe_copies_resolve(&recipe->copies, error);
    if (r < 0)
        return r;
    if (recipe->kernel[0] == '/' && access(recipe->kernel, R_OK) < 0)
        return error_system(error, errno, "cannot read the kernel %s", recipe->kernel);
    if (recipe->pip)
        return recipe_add(recipe, "Packages", PIP_PACKAGES, error);
    return 0;
}

static int check_host(Error *error) {
    static const struct {
        const char *name, *package;
    } tools[] = {
        {"mmdebstrap", "mmdebstrap"}, {"mkfs.erofs", "erofs-utils"}, {"depmod", "kmod"},
        {"apt-get", "apt"},           {"dpkg-deb", "dpkg"},
    };

    if (geteuid() != 0)
        return error_set(error, EPERM, "only root can build an image; use sudo");
    for (size_t i = 0; i < COUNT_OF(tools); i++) {
        int r = tool_require(tools[i].name, tools[i].package, error);
        if (r < 0)
            return r;
    }
    return 0;
}

/* Creates the work folder and makes it the working directory.
 *
 * Only root can enter the draft, because it holds credentials and setuid programs. But apt downloads as its
 * own user, who must reach the work folder. So the work folder, which everyone can enter, is mounted over the
 * draft. Only the build's mount namespace has that mount. */
static int enter_work_folder(const char *draft_path) {
    if (chdir(draft_path) < 0)
        return -errno;
    if (mkdir(WORK_DIR, 0755) < 0)
        return -errno;
    if (mount(WORK_DIR, draft_path, NULL, MS_BIND, NULL) < 0)
        return -errno;
    /* Clear nodev and noexec, which /var may be mounted with. Packages' scripts need devices and programs. */
    if (mount(NULL, draft_path, NULL, MS_BIND | MS_REMOUNT, NULL) < 0)
        return -errno;
    if (chdir(draft_path) < 0)
        return -errno;
    return posix_result(mkdir(WORK_VERSION, 0755));
}

static int prepare_process(const Build *build, Error *error) {
    /* The caller's PYTHONPATH, TMPDIR or SOURCE_DATE_EPOCH would change what the packages install.
     * SOURCE_DATE_EPOCH would also make every Python bytecode file stale. */
    int r = tool_reset_environment(ARGV(TOOL_PROXY_VARIABLES, PIP_VARIABLES, "APT_CONFIG", "TERM"));
    if (r < 0)
        return error_oom(error);
    r = enter_work_folder(build->draft.path);
    if (r < 0)
        return error_system(error, r, "cannot set up %s", build->draft.path);
    return apt_copy_settings(&build->host, build->suite, error);
}

static int add_kernel(const char *kernel, char **ret_release, Error *error) {
    if (kernel[0] == '/')
        return kernel_add_from_path(kernel, ret_release, error);
    return kernel_add_from_archive(kernel, ret_release, error);
}

static int write_manifest(const Build *build, const char *release, Error *error) {
    auto_json json_t *accounts = NULL;
    const Recipe *recipe = &build->recipe;

    int r = accounts_read(WORK_ROOT "/etc/passwd", &accounts, error);
    if (r < 0)
        return r;
    Manifest manifest = {
        .name = build->name,
        .description = recipe->description,
        .suite = build->suite,
        .kernel = release,
        .own_kernel = !str_equal(recipe->kernel, KERNEL_PACKAGE_DEFAULT),
        .memory = recipe->memory,
        .environment = recipe->environment,
        .accounts = accounts,
    };
    return version_write_manifest(AT_FDCWD, &manifest, error);
}

/* Writes every file of the new version. This runs as an isolated step. */
static int make_version(const void *userdata, Error *error) {
    const Build *build = userdata;
    auto_free char *release = NULL;

    int r = prepare_process(build, error);
    if (r < 0)
        return r;

    say("[1/4] installing the packages of '%s' from %s", build->name, build->suite);
    r = rootfs_install(&build->recipe, build->suite, error);
    if (r < 0)
        return r;

    say("[2/4] fetching the kernel");
    r = add_kernel(build->recipe.kernel, &release, error);
    if (r < 0)
        return error_prefix(error, r, "kernel %s", build->recipe.kernel);

    say("[3/4] finishing the root file system");
    r = rootfs_finish(&build->recipe, error);
    if (r < 0)
        return r;

    say("[4/4] packing it");
    r = version_pack_root(error);
    if (r < 0)
        return r;
    return write_manifest(build, release, error);
}

static int build_and_publish(const Build *build, Error *error) {
    int r = isolated_step_run(make_version, build, error);
    if (r < 0)
        return r;
    return image_draft_publish(&build->draft, WORK_DIR "/" WORK_VERSION, build->name, error);
}

int build_image(const ImageOptions *options, Error *error) {
    ON_EXIT(build_done) Build build = {.name = options->name, .draft = IMAGE_DRAFT_NONE};

    int r = image_check_name(options->name, error);
    if (r < 0)
        return r;
    r = load_recipe(options, &build.recipe, error);
    if (r < 0)
        return r;
    r = host_release_read(OS_RELEASE, &build.host, error);
    if (r < 0)
        return r;
    r = host_release_choose_suite(&build.host, options->suite ?: build.recipe.suite, &build.suite, error);
    if (r < 0)
        return r;
    r = check_host(error);
    if (r < 0)
        return r;

    r = image_draft_begin(options->images, &build.draft, error);
    if (r < 0)
        return r;
    /* The path goes into apt's configuration file, whose syntax cannot escape these characters. */
    if (strpbrk(build.draft.path, "\"\n"))
        return error_set(error, EINVAL, "apt cannot work in %s; choose a path without quotes",
                         options->images);

    r = build_and_publish(&build, error);
    if (r < 0)
        return image_draft_explain_full_disk(&build.draft, options->images, r, error);
    return 0;
}
