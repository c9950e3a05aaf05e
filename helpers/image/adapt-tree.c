/* Prepares an imported root file system for booting as a guest. */
#include "adapt-tree.h"

#include <ftw.h>

#include "accounts.h"
#include "essentials.h"
#include "file.h"
#include "runnable-programs.h"
#include "tree-usage.h"

/* The agent writes these files at boot. That would fail if the image had a broken link in their place. */
static const char *const agent_files[] = {"/etc/hostname", "/etc/hosts", "/etc/machine-id",
                                          "/etc/resolv.conf"};

/* Removes a device node, a FIFO or a socket. The guest mounts its own /dev, and its overlay file system takes
 * the device node 0:0 for the mark of a deleted file. */
static int remove_if_special(const char *path, const struct stat *st, int kind, struct FTW *place) {
    if (kind == FTW_NS || kind == FTW_DNR)
        return -1;
    if (S_ISREG(st->st_mode) || S_ISDIR(st->st_mode) || S_ISLNK(st->st_mode))
        return 0;
    return unlink(path);
}

static bool has_entries(const char *folder) {
    auto_closedir DIR *stream = dir_stream(AT_FDCWD, folder);
    if (!stream)
        return false;
    return dir_next(stream) != NULL;
}

static int clean_tree(Error *error) {
    if (chmod("/", 0755) < 0)
        return error_system(error, errno, "cannot set the mode of the image's /");
    if (chown("/", 0, 0) < 0)
        return error_system(error, errno, "cannot set the owner of the image's /");
    if (nftw("/", remove_if_special, TREE_DEPTH_MAX, FTW_PHYS) != 0)
        return error_system(error, errno, "cannot remove the device nodes from the image");

    for (size_t i = 0; i < COUNT_OF(agent_files); i++) {
        int r = remove_tree(AT_FDCWD, agent_files[i]);
        if (r < 0)
            return error_system(error, r, "cannot remove %s from the image", agent_files[i]);
    }
    return 0;
}

/* Creates one folder on the path to the working directory, or lets everyone enter it if it exists. Commands
 * run as USER_NAME, and could not otherwise start in a folder such as /root. */
static int make_accessible(const char *path, bool is_last) {
    struct stat st;

    if (mkdir(path, 0755) == 0) {
        if (!is_last)
            return 0;
        return posix_result(chown(path, USER_ID, USER_ID));
    }
    if (errno != EEXIST)
        return -errno;

    if (stat(path, &st) < 0)
        return -errno;
    if (!S_ISDIR(st.st_mode))
        return -ENOTDIR;
    mode_t added = is_last ? 0555 : 0111;
    return posix_result(chmod(path, st.st_mode | added));
}

static int make_working_directory(const char *path, Error *error) {
    const char *end = path;

    while (*end != '\0') {
        end = strchrnul(end + 1, '/');
        auto_free char *prefix = strndup(path, (size_t)(end - path));
        if (!prefix)
            return error_oom(error);
        int r = make_accessible(prefix, *end == '\0');
        if (r < 0)
            return error_system(error, r, "cannot make its working directory %s", path);
    }
    return 0;
}

static int describe_tree(json_t *answer, Error *error) {
    json_t *accounts = NULL;

    int r = accounts_read("/etc/passwd", &accounts, error);
    if (r < 0)
        return r;
    json_t *members = json_pack("{s:o, s:b, s:b, s:b}", "accounts", accounts, "hides_files",
                                has_entries("/workspace"), "runs_nothing", !root_has_runnable_program(),
                                "has_dockerfile", access("/Dockerfile", F_OK) == 0);
    if (json_object_update_new(answer, members) < 0)
        return error_oom(error);
    return 0;
}

int adapt_tree(const char *working_directory, json_t *answer, Error *error) {
    struct stat st;

    if (!has_entries("/"))
        return error_set(error, ENOENT, "it holds no files");
    bool has_etc = lstat("/etc", &st) == 0;
    if (has_etc && !S_ISDIR(st.st_mode))
        return error_set(error, ENOTDIR, "its /etc is not a folder");

    int r = clean_tree(error);
    if (r < 0)
        return r;
    r = essentials_add(error);
    if (r < 0)
        return r;
    if (working_directory) {
        r = make_working_directory(working_directory, error);
        if (r < 0)
            return r;
    }
    return describe_tree(answer, error);
}
