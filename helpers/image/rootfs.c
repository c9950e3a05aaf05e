/* Builds the guest's root file system in WORK_ROOT. */
#include "rootfs.h"

#include <glob.h>
#include <sys/mount.h>

#include "arch.h"
#include "essentials.h"
#include "external-tool.h"
#include "file.h"
#include "isolated-step.h"
#include "pip.h"
#include "text.h"
#include "work-folder.h"

/* An empty package that provides every package that the recipe omits. */
#define PLACEHOLDER_PACKAGE "sbx-omitted"

/* These name the host's mirror. They are removed once, so sources that the recipe itself writes stay. */
static char *const host_apt_sources[] = {"/etc/apt/sources.list", "/etc/apt/sources.list.d/*", NULL};

/* These files identify the host, may hold its credentials, or must differ between guests. */
static char *const host_traces[] = {
    "/etc/apt/apt.conf.d/*mmdebstrap*",
    "/etc/dpkg/dpkg.cfg.d/*mmdebstrap*",
    "/etc/hostname",
    "/etc/machine-id",
    "/etc/resolv.conf",
    "/run/*",
    "/tmp/*",
    "/var/cache/apt/*",
    "/var/lib/apt/lists/*",
    "/var/lib/dbus/machine-id",
    "/var/lib/systemd/random-seed",
    "/var/lib/urandom/random-seed",
    "/var/log/*.log",
    "/var/log/apt/*",
    NULL,
};

/* Creates an empty file, unless the file exists. */
static int ensure_file(const char *path) {
    auto_close int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    if (fd < 0)
        return -errno;
    return 0;
}

/* If /bin and the others are links into /usr from the start, Debian 12 needs neither the usrmerge package nor
 * Perl, which that package is written in. */
static int merge_usr(void) {
    STRV_EACH (name, ARGV(ARCH_MERGED_USR_FOLDERS)) {
        char link[64], target[64], folder[64];
        snprintf(link, sizeof link, WORK_ROOT "/%s", *name);
        snprintf(target, sizeof target, "usr/%s", *name);
        snprintf(folder, sizeof folder, WORK_ROOT "/%s", target);

        int r = dir_make(folder, 0755);
        if (r < 0)
            return r;
        if (symlink(target, link) < 0)
            return -errno;
    }
    return 0;
}

/* Records the placeholder in dpkg's database as installed. apt then fetches neither the omitted packages nor
 * their dependencies. */
static int add_placeholder_package(char *const *omitted) {
    int r = dir_make(WORK_ROOT "/var/lib/dpkg/info", 0755);
    if (r < 0)
        return r;
    r = ensure_file(WORK_ROOT "/var/lib/dpkg/info/" PLACEHOLDER_PACKAGE ".list");
    if (r < 0)
        return r;

    auto_fclose FILE *out = fopen(WORK_ROOT "/var/lib/dpkg/status", "wxe");
    if (!out)
        return -errno;
    fputs("Package: " PLACEHOLDER_PACKAGE "\n"
          "Status: install ok installed\n"
          "Version: 1\n"
          "Architecture: all\n"
          "Multi-Arch: foreign\n"
          "Maintainer: sbx\n"
          "Description: stands in for packages that the recipe omits\n"
          "Provides: usr-is-merged",
          out);
    /* The high epoch satisfies any dependency on a minimum version. */
    STRV_EACH (name, omitted)
        fprintf(out, ", %s (= 999:0)", *name);
    fputs("\n\n", out);

    /* A failed flush sets the stream's error flag too. */
    (void)fflush(out);
    if (ferror(out))
        return -errno;
    return 0;
}

static int make_bootstrap_command(const Recipe *recipe, const char *suite, char ***argv) {
    /* check/empty is skipped because the tree already has the /usr links and dpkg's database. cleanup/apt is
     * skipped because fetching the kernel needs the package lists. */
    int r = tool_add_arguments(argv, ARGV("mmdebstrap", "--mode=root", "--variant=essential",
                                          "--format=directory", "--skip=check/empty", "--skip=cleanup/apt",
                                          "--dpkgopt=force-unsafe-io", "--aptopt", WORK_APT_OPTIONS));
    if (r < 0)
        return r;
    STRV_EACH (package, recipe->packages) {
        r = strv_take(argv, text_format("--include=%s", *package));
        if (r < 0)
            return r;
    }
    r = tool_add_arguments(argv, ARGV(suite, WORK_ROOT));
    if (r < 0)
        return r;

    /* Without a file of sources, mmdebstrap uses its default mirror. */
    if (access(WORK_APT_SOURCES, F_OK) < 0)
        return 0;
    return strv_add(argv, WORK_APT_SOURCES);
}

int rootfs_install(const Recipe *recipe, const char *suite, Error *error) {
    auto_strv char **argv = NULL;

    int r = merge_usr();
    if (r < 0)
        return error_system(error, r, "cannot prepare the root file system");
    r = add_placeholder_package(recipe->omitted);
    if (r < 0)
        return error_system(error, r, "cannot prepare the root file system");
    r = make_bootstrap_command(recipe, suite, &argv);
    if (r < 0)
        return error_oom(error);

    r = tool_run(argv, error);
    if (r < 0)
        return error_prefix(error, r, "cannot install the packages of %s", suite);
    return 0;
}

/* The code below changes the tree only after making it the process's root, so that a link in the tree cannot
 * lead to the host's files. */

static int enter_root(Error *error) {
    if (chroot(WORK_ROOT) < 0)
        return error_system(error, errno, "cannot enter the image");
    if (chdir("/") < 0)
        return error_system(error, errno, "cannot enter the image");
    return 0;
}

static int remove_matches(char *const *patterns, Error *error) {
    STRV_EACH (pattern, patterns) {
        ON_EXIT(globfree) glob_t found = {0};

        if (glob(*pattern, GLOB_NOSORT | GLOB_BRACE, NULL, &found) == GLOB_NOSPACE)
            return error_oom(error);
        STRV_EACH (path, found.gl_pathv) {
            int r = remove_tree(AT_FDCWD, *path);
            if (r < 0)
                return error_system(error, r, "cannot remove %s from the image", *path);
        }
    }
    return 0;
}

static int step_prune(const void *userdata, Error *error) {
    const Recipe *recipe = userdata;

    int r = enter_root(error);
    if (r < 0)
        return r;
    r = remove_matches(host_traces, error);
    if (r < 0)
        return r;
    r = remove_matches(host_apt_sources, error);
    if (r < 0)
        return r;
    r = remove_matches(recipe->excluded, error);
    if (r < 0)
        return r;
    return essentials_add(error);
}

/* This runs before the chroot. step_prune() has made sure that both mount points are folders. */
static int mount_dev_and_proc(Error *error) {
    if (mount("/dev", WORK_ROOT "/dev", NULL, MS_BIND | MS_REC, NULL) < 0)
        return error_system(error, errno, "cannot mount /dev in the image");
    if (mount("proc", WORK_ROOT "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
        return error_system(error, errno, "cannot mount /proc in the image");
    return 0;
}

static int step_install_pip_packages(const void *userdata, Error *error) {
    const Recipe *recipe = userdata;

    int r = mount_dev_and_proc(error);
    if (r < 0)
        return r;
    return pip_install(WORK_ROOT, recipe->pip, error);
}

/* Run= commands get the environment that a command in the guest gets. They do not get the host's proxy
 * settings, which they might write into a file of the image. */
static int set_guest_environment(const Recipe *recipe) {
    if (clearenv() != 0)
        return -ENOMEM;
    if (setenv("PATH", TOOL_PATH, true) < 0)
        return -ENOMEM;
    if (setenv("HOME", "/root", true) < 0)
        return -ENOMEM;
    if (setenv("LANG", "C.UTF-8", true) < 0)
        return -ENOMEM;
    STRV_EACH (variable, recipe->environment)
        if (putenv(*variable) != 0)
            return -ENOMEM;
    return 0;
}

/* Carries out the Run= and Copy= lines in the order in which the recipe has them. */
static int run_commands_and_copies(const Recipe *recipe, Error *error) {
    size_t count = strv_count(recipe->commands);

    for (size_t i = 0; i < count; i++) {
        int r = recipe_copies_run(&recipe->copies, i, error);
        if (r < 0)
            return r;
        say("running %s", recipe->command_places[i]);
        r = tool_run(ARGV("/bin/sh", "-ec", recipe->commands[i]), error);
        if (r < 0)
            return error_prefix(error, r, "%s: Run=", recipe->command_places[i]);
    }
    return recipe_copies_run(&recipe->copies, count, error);
}

static int step_run_commands(const void *userdata, Error *error) {
    const Recipe *recipe = userdata;

    int r = mount_dev_and_proc(error);
    if (r < 0)
        return r;
    r = recipe_copies_mount(&recipe->copies, WORK_ROOT, error);
    if (r < 0)
        return r;
    r = set_guest_environment(recipe);
    if (r < 0)
        return error_oom(error);
    r = enter_root(error);
    if (r < 0)
        return r;
    return run_commands_and_copies(recipe, error);
}

static int check_required_files(Error *error) {
    if (access("/bin/bash", X_OK) < 0)
        return error_set(error, ENOENT, "the recipe removes bash; narrow its Exclude=");
    if (access("/usr/lib/locale/C.utf8/LC_CTYPE", R_OK) < 0)
        return error_set(error, ENOENT, "the recipe removes the C.UTF-8 locale; narrow its Exclude=");
    return 0;
}

/* Cleans up a second time, because pip and the recipe's commands may have changed anything. */
static int step_clean_up(const void *userdata, Error *error) {
    int r = enter_root(error);
    if (r < 0)
        return r;
    r = remove_matches(host_traces, error);
    if (r < 0)
        return r;
    r = remove_matches((char *[]){"/dev/*", NULL}, error);
    if (r < 0)
        return r;

    r = essentials_make_folders(error);
    if (r < 0)
        return r;
    r = ensure_file("/etc/machine-id");
    if (r < 0)
        return error_system(error, r, "cannot create /etc/machine-id in the image");
    return check_required_files(error);
}

/* Each step has its own mount namespace. So the host's /dev, which two of the steps mount, is gone when
 * step_clean_up() empties the image's /dev. */
int rootfs_finish(const Recipe *recipe, Error *error) {
    int r = isolated_step_run(step_prune, recipe, error);
    if (r < 0)
        return r;
    if (recipe->pip) {
        r = isolated_step_run(step_install_pip_packages, recipe, error);
        if (r < 0)
            return r;
    }
    if (recipe->commands || recipe->copies.count > 0) {
        r = isolated_step_run(step_run_commands, recipe, error);
        if (r < 0)
            return r;
    }
    return isolated_step_run(step_clean_up, NULL, error);
}
