/* A recipe's Copy= lines. The sources are mounted into the image, and the image's own programs copy them
 * after the chroot. So a link in the image cannot make a copy write to the host. */
#include "recipe-copy.h"

#include <libgen.h>
#include <limits.h>
#include <sys/mount.h>

#include "external-tool.h"
#include "file.h"
#include "guest-path.h"
#include "text.h"
#include "value.h"

/* The image's /run is emptied at the end of a build, which removes the mount points. */
#define MOUNTS "/run/sbx-copy"

/* The arguments are the mounted source, the target and the source's own name. Unlike cp, tar can merge a
 * folder into one that exists without changing its mode, and into a link such as /bin. */
#define COPY_SCRIPT                                                                                          \
    "if [[ -d $1 ]]; then\n"                                                                                 \
    "    mkdir -p \"$2\"\n"                                                                                  \
    "    tar -c -C \"$1\" . |\n"                                                                             \
    "        tar -x -C \"$2\" --no-same-owner --no-overwrite-dir --keep-directory-symlink\n"                 \
    "else\n"                                                                                                 \
    "    target=$2\n"                                                                                        \
    "    if [[ $2 == */ || -d $2 ]]; then target=$2/$3; fi\n"                                                \
    "    mkdir -p \"${target%/*}/\"\n"                                                                       \
    "    cp -T --remove-destination --preserve=mode,timestamps \"$1\" \"$target\"\n"                         \
    "fi"

void recipe_copies_done(RecipeCopies *copies) {
    for (size_t i = 0; i < copies->count; i++) {
        free(copies->items[i].source);
        free(copies->items[i].target);
        free(copies->items[i].place);
    }
    copies->count = 0;
}

static int check_target(const char *target, Error *error) {
    char clean[PATH_MAX];

    if (target[0] != '/')
        return error_set(error, EINVAL, "'%s' is a relative path; start the path in the image with /",
                         target);
    if (strlen(target) >= sizeof clean - 1)
        return error_set(error, ENAMETOOLONG, "the path in the image is longer than %d bytes", PATH_MAX - 2);

    guest_path_clean(target, clean);
    if (guest_path_is_mount_point(clean) || guest_path_is_below_mount(clean))
        return error_set(error, EINVAL, "the guest's own mounts would hide %s; copy to a folder such as /opt",
                         clean);
    return 0;
}

/* A relative source starts from the folder of the file that names it. */
static char *locate_source(const char *source, const char *recipe_path) {
    if (source[0] == '/')
        return strdup(source);
    auto_free char *path = strdup(recipe_path);
    if (!path)
        return NULL;
    return text_format("%s/%s", dirname(path), source);
}

int recipe_copies_add(RecipeCopies *copies, const ConfEntry *entry, size_t commands_before, Error *error) {
    auto_strv char **words = NULL;

    int r = parse_words(entry->value, &words, error);
    if (r < 0)
        return r;
    if (strv_count(words) != 2 || words[0][0] == '\0')
        return error_set(
            error, EINVAL,
            "give one path on the host and one in the image, as in Copy=app /opt/app; put a path "
            "with a space in quotes");
    r = check_target(words[1], error);
    if (r < 0)
        return r;
    if (copies->count >= RECIPE_COPIES_MAX)
        return error_set(error, E2BIG, "more than %d copies; copy a whole folder instead", RECIPE_COPIES_MAX);

    RecipeCopy *copy = &copies->items[copies->count];
    *copy = (RecipeCopy){
        .source = locate_source(words[0], entry->path),
        .target = strdup(words[1]),
        .place = text_format("%s:%u", entry->path, entry->line),
        .commands_before = commands_before,
    };
    copies->count++;
    if (!copy->source || !copy->target || !copy->place)
        return error_oom(error);
    return 0;
}

/* The path's links are left in it, because a copy into a folder takes the name that the recipe gives. */
static int resolve_source(RecipeCopy *copy, Error *error) {
    struct stat st;

    if (stat(copy->source, &st) < 0)
        return error_system(error, errno, "cannot read %s", copy->source);
    if (!S_ISREG(st.st_mode) && !S_ISDIR(st.st_mode))
        return error_set(error, EINVAL, "%s is neither a file nor a folder", copy->source);
    if (copy->source[0] == '/')
        return 0;

    auto_free char *here = getcwd(NULL, 0);
    if (!here)
        return error_system(error, errno, "cannot find the current folder");
    char *absolute = text_format("%s/%s", here, copy->source);
    if (!absolute)
        return error_oom(error);
    free(copy->source);
    copy->source = absolute;
    return 0;
}

int recipe_copies_resolve(RecipeCopies *copies, Error *error) {
    for (size_t i = 0; i < copies->count; i++) {
        int r = resolve_source(&copies->items[i], error);
        if (r < 0)
            return error_prefix(error, r, "%s: Copy=", copies->items[i].place);
    }
    return 0;
}

static int mount_source(const char *source, const char *mount_point) {
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};
    struct stat st;
    int r;

    auto_close int tree = open_tree(AT_FDCWD, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
    if (tree < 0)
        return -errno;
    if (mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &read_only, sizeof read_only) < 0)
        return -errno;
    if (fstat(tree, &st) < 0)
        return -errno;

    if (S_ISDIR(st.st_mode))
        r = posix_result(mkdir(mount_point, 0700));
    else
        r = posix_result(mknod(mount_point, S_IFREG, 0));
    if (r < 0)
        return r;
    return posix_result(move_mount(tree, "", AT_FDCWD, mount_point, MOVE_MOUNT_F_EMPTY_PATH));
}

int recipe_copies_mount(const RecipeCopies *copies, const char *root, Error *error) {
    char path[PATH_MAX];

    if (copies->count == 0)
        return 0;
    snprintf(path, sizeof path, "%s" MOUNTS, root);
    if (mkdir(path, 0700) < 0)
        return error_system(error, errno, "cannot create " MOUNTS " in the image");

    for (size_t i = 0; i < copies->count; i++) {
        const RecipeCopy *copy = &copies->items[i];

        snprintf(path, sizeof path, "%s" MOUNTS "/%zu", root, i);
        int r = mount_source(copy->source, path);
        if (r < 0)
            return error_system(error, r, "%s: Copy=: cannot mount %s", copy->place, copy->source);
    }
    return 0;
}

int recipe_copies_run(const RecipeCopies *copies, size_t commands_before, Error *error) {
    char mounted[64];

    for (size_t i = 0; i < copies->count; i++) {
        const RecipeCopy *copy = &copies->items[i];
        if (copy->commands_before != commands_before)
            continue;

        say("copying %s", copy->place);
        snprintf(mounted, sizeof mounted, MOUNTS "/%zu", i);
        const char *name = strrchr(copy->source, '/') + 1;
        int r = tool_run(ARGV("/bin/bash", "-e", "-o", "pipefail", "-c", (COPY_SCRIPT), "copy", mounted,
                              copy->target, name),
                         error);
        if (r < 0)
            return error_prefix(error, r, "%s: Copy=", copy->place);
    }
    return 0;
}
