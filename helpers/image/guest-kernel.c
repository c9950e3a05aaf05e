/* Adds the guest's kernel and its modules to a new version of an image. */
#include "guest-kernel.h"

#include <ctype.h>
#include <glob.h>
#include <limits.h>

#include "apt-settings.h"
#include "arch.h"
#include "decompress.h"
#include "external-tool.h"
#include "file.h"
#include "image.h"
#include "kernel-unpack.h"
#include "module-archive.h"
#include "text.h"
#include "work-folder.h"

#define BANNER "Linux version "
#define DEPENDS "Depends: "
#define APT_DOWNLOADS WORK_ROOT "/var/lib/apt/lists/partial"
/* depmod writes its index next to the modules, so they are first moved or copied below this folder. */
#define DEPMOD_BASE WORK_KERNEL "/own"

/* A package such as linux-image-cloud-amd64 is empty, and depends on the package with the newest kernel. This
 * returns that dependency, or `package` itself if it has none. */
static int resolve_package(const char *package, char **ret, Error *error) {
    auto_free char *output = NULL;
    const char *name = package;

    int r = tool_read_output(ARGV("apt-cache", "depends", "--important", package), &output, error);
    if (r < 0)
        return r;
    char *line = strstr(output, DEPENDS "linux-image-");
    if (line) {
        line[strcspn(line, "\n")] = '\0';
        name = line + strlen(DEPENDS);
    }

    char *copy = strdup(name);
    if (!copy)
        return error_oom(error);
    *ret = copy;
    return 0;
}

/* apt downloads into the working directory as its own user, who can write only in apt's own folders. */
static int download_package(const char *package, Error *error) {
    auto_close int here = dir_open(AT_FDCWD, ".");
    if (here < 0)
        return error_system(error, here, "cannot open the build's folder");
    if (chdir(APT_DOWNLOADS) < 0)
        return error_system(error, errno, "cannot enter apt's folder");

    int r = tool_run(ARGV("apt-get", "-qq", "download", package), error);
    if (fchdir(here) < 0)
        return error_system(error, errno, "cannot leave apt's folder");
    return r;
}

static bool is_release_character(char c) {
    if (isalnum((unsigned char)c))
        return true;
    return c != '\0' && strchr("+-._~", c);
}

/* Returns the length of the release at `start`, or 0 if there is none. A release starts with a digit, and a
 * space follows it. */
static size_t measure_release(const char *start, size_t available) {
    size_t limit = MIN(available, KERNEL_RELEASE_MAX);
    size_t length = 0;

    while (length < limit && is_release_character(start[length]))
        length++;
    if (length == available || start[length] != ' ')
        return 0;
    if (!isdigit((unsigned char)start[0]))
        return 0;
    return length;
}

int kernel_find_release(const void *kernel, size_t size, char **ret, Error *error) {
    const char *at = kernel;
    const char *end = at + size;

    /* A kernel also has the banner in format strings, where no release follows it. */
    while ((at = memmem(at, (size_t)(end - at), BANNER, strlen(BANNER)))) {
        at += strlen(BANNER);
        size_t length = measure_release(at, (size_t)(end - at));
        if (length == 0)
            continue;

        char *release = strndup(at, length);
        if (!release)
            return error_oom(error);
        *ret = release;
        return 0;
    }
    return error_set(error, EBADMSG, "not a Linux kernel");
}

/* Writes IMAGE_KERNEL from `source`, which is a bootable kernel or a compressed one. */
static int write_kernel(const char *source, char **ret_release, Error *error) {
    auto_free char *content = NULL, *extracted = NULL;
    size_t size;

    int r = file_read(AT_FDCWD, source, DECOMPRESSED_MAX, &content, &size);
    if (r < 0)
        return error_system(error, r, "cannot read it");
    if (!arch_kernel_is_bootable(content, size)) {
        r = kernel_unpack(content, size, &extracted, &size, error);
        if (r < 0)
            return r;
    }

    const char *kernel = extracted ?: content;
    r = file_replace(AT_FDCWD, WORK_VERSION "/" IMAGE_KERNEL, 0644, kernel, size);
    if (r < 0)
        return error_system(error, r, "cannot write " IMAGE_KERNEL);
    return kernel_find_release(kernel, size, ret_release, error);
}

static int find_modules(const char *tree, const char *release, char out[static PATH_MAX], Error *error) {
    /* Debian 13 has the modules under /usr, and Debian 12 under /lib. */
    static const char *const folders[] = {"usr/lib/modules", "lib/modules"};

    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        snprintf(out, PATH_MAX, "%s/%s/%s", tree, folders[i], release);
        if (access(out, F_OK) == 0)
            return 0;
    }
    return error_set(error, ENOENT, "it has no lib/modules/%s", release);
}

static int move_or_copy_modules(const char *tree, const char *from, const char *to, Error *error) {
    int r = dir_make(DEPMOD_BASE "/lib/modules", 0755);
    if (r < 0)
        return error_system(error, r, "cannot create %s", to);

    /* A package that was unpacked here can give up its modules. Any other tree must stay as it is. */
    if (str_equal(tree, WORK_KERNEL)) {
        if (rename(from, to) == 0)
            return 0;
    }
    return tool_run_quietly(ARGV("cp", "-HR", "--", from, to), error);
}

static int write_modules(const char *tree, const char *release, Error *error) {
    char original[PATH_MAX], indexed[PATH_MAX];

    int r = find_modules(tree, release, original, error);
    if (r < 0)
        return r;
    snprintf(indexed, sizeof indexed, DEPMOD_BASE "/lib/modules/%s", release);
    r = move_or_copy_modules(tree, original, indexed, error);
    if (r < 0)
        return r;

    r = tool_run_quietly(ARGV("depmod", "--config", "/dev/null", "--basedir", DEPMOD_BASE, release), error);
    if (r < 0)
        return r;
    return module_archive_write(indexed, WORK_VERSION "/" IMAGE_MODULES, error);
}

static int find_kernel(const char *tree, char out[static PATH_MAX], Error *error) {
    size_t count = 0;

    snprintf(out, PATH_MAX, "%s/boot", tree);
    auto_closedir DIR *stream = dir_stream(AT_FDCWD, out);
    DIR_EACH (entry, stream) {
        const char *name = entry->d_name;
        if (!text_after(name, "vmlinuz-") && !text_after(name, "vmlinux-"))
            continue;
        snprintf(out, PATH_MAX, "%s/boot/%s", tree, name);
        count++;
    }
    if (count != 1)
        return error_set(error, ENOENT, "it holds %zu files boot/vmlinuz-*, and must hold one", count);
    return 0;
}

static int add_from_tree(const char *tree, char **ret_release, Error *error) {
    auto_free char *release = NULL;
    char kernel[PATH_MAX];

    int r = find_kernel(tree, kernel, error);
    if (r < 0)
        return r;
    r = write_kernel(kernel, &release, error);
    if (r < 0)
        return r;
    r = write_modules(tree, release, error);
    if (r < 0)
        return r;
    *ret_release = TAKE(release);
    return 0;
}

static int add_from_package(const char *file, char **ret_release, Error *error) {
    int r = tool_run_quietly(ARGV("dpkg-deb", "--extract", file, WORK_KERNEL), error);
    if (r < 0)
        return r;
    return add_from_tree(WORK_KERNEL, ret_release, error);
}

int kernel_add_from_archive(const char *package, char **ret_release, Error *error) {
    ON_EXIT(globfree) glob_t downloads = {0};
    auto_free char *resolved = NULL;

    int r = apt_use_root(error);
    if (r < 0)
        return r;
    r = resolve_package(package, &resolved, error);
    if (r < 0)
        return r;
    r = download_package(resolved, error);
    if (r < 0)
        return r;

    r = glob(APT_DOWNLOADS "/*.deb", 0, NULL, &downloads);
    if (r != 0 || downloads.gl_pathc != 1)
        return error_set(error, ENOENT, "apt did not find exactly one package of that name; correct Kernel=");
    return add_from_package(downloads.gl_pathv[0], ret_release, error);
}

static bool is_folder(const char *path) {
    struct stat st;

    if (stat(path, &st) < 0)
        return false;
    return S_ISDIR(st.st_mode);
}

static bool is_debian_package(const char *path) {
    static const char magic[] = "!<arch>\n";
    char start[sizeof magic] = "";

    auto_close int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return false;
    if (read(fd, start, strlen(magic)) <= 0)
        return false;
    return str_equal(start, magic);
}

int kernel_add_from_path(const char *path, char **ret_release, Error *error) {
    if (is_folder(path))
        return add_from_tree(path, ret_release, error);
    if (is_debian_package(path))
        return add_from_package(path, ret_release, error);

    /* A kernel that comes alone must have every driver built in. */
    int r = module_archive_write(NULL, WORK_VERSION "/" IMAGE_MODULES, error);
    if (r < 0)
        return r;
    return write_kernel(path, ret_release, error);
}
