/* Moves a file or a folder.
 *
 * /workspace and the rest of the guest are different file systems, and the overlay cannot rename a folder of
 * the image. In those cases the source is copied under a hidden name, which is renamed once the copy is
 * complete. Only then is the source removed. */
#include "file-entry.h"
#include "file-questions.h"
#include "file.h"
#include "text.h"

/* A name in a folder. */
typedef struct Place {
    int dir;
    const char *name;
} Place;

static int copy_entry(Place from, Place to, unsigned depth);

static int copy_content(int from, int to, const struct stat *st) {
    int r = file_copy_sparse(from, to, 0);
    if (r < 0)
        return r;
    /* The file may end in a hole. */
    return posix_result(ftruncate(to, st->st_size));
}

static int copy_entries(int from, int to, unsigned depth) {
    auto_closedir DIR *stream = dir_stream(from, ".");
    if (!stream)
        return -errno;

    for (;;) {
        /* At the end of the folder, errno stays 0. */
        errno = 0;
        const struct dirent *found = dir_next(stream);
        if (!found)
            return -errno;
        int r = copy_entry((Place){from, found->d_name}, (Place){to, found->d_name}, depth + 1);
        if (r < 0)
            return r;
    }
}

static int create_like(Place to, const struct stat *st) {
    if (S_ISREG(st->st_mode))
        return posix_result(openat(to.dir, to.name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (mkdirat(to.dir, to.name, 0700) < 0)
        return -errno;
    return dir_open(to.dir, to.name);
}

static int copy_file_or_folder(Place from, Place to, const struct stat *st, unsigned depth) {
    auto_close int source = openat(from.dir, from.name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (source < 0)
        return -errno;
    auto_close int copy = create_like(to, st);
    if (copy < 0)
        return copy;

    int r = S_ISDIR(st->st_mode) ? copy_entries(source, copy, depth) : copy_content(source, copy, st);
    if (r < 0)
        return r;

    /* As with mv(1), a copy that cannot keep its owner belongs to the user, and loses its set-id bits. */
    mode_t mode = st->st_mode & 07777;
    if (fchown(copy, st->st_uid, st->st_gid) < 0)
        mode &= ~(mode_t)(S_ISUID | S_ISGID);
    file_copy_attributes(source, copy);
    return posix_result(fchmod(copy, mode));
}

static int copy_link_or_node(Place from, Place to, const struct stat *st) {
    char target[PATH_MAX] = "";
    int r;

    if (S_ISLNK(st->st_mode)) {
        if (readlinkat(from.dir, from.name, target, sizeof target - 1) < 0)
            return -errno;
        r = posix_result(symlinkat(target, to.dir, to.name));
    } else
        r = posix_result(mknodat(to.dir, to.name, st->st_mode, st->st_rdev));
    if (r < 0)
        return r;

    if (fchownat(to.dir, to.name, st->st_uid, st->st_gid, AT_SYMLINK_NOFOLLOW) < 0 && errno != EPERM)
        return -errno;
    return 0;
}

static int copy_entry(Place from, Place to, unsigned depth) {
    struct statx mount;
    struct stat st;
    int r;

    if (depth > TREE_DEPTH_MAX)
        return -ELOOP;
    if (fstatat(from.dir, from.name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;

    /* Find out now if the source could not be removed afterwards. */
    if (statx(from.dir, from.name, AT_SYMLINK_NOFOLLOW, 0, &mount) < 0)
        return -errno;
    if (mount.stx_attributes & STATX_ATTR_MOUNT_ROOT)
        return -EBUSY;
    if (faccessat(from.dir, ".", W_OK, 0) < 0)
        return -errno;

    if (S_ISREG(st.st_mode) || S_ISDIR(st.st_mode))
        r = copy_file_or_folder(from, to, &st, depth);
    else
        r = copy_link_or_node(from, to, &st);
    if (r < 0)
        return r;
    return posix_result(
        utimensat(to.dir, to.name, (struct timespec[]){st.st_atim, st.st_mtim}, AT_SYMLINK_NOFOLLOW));
}

static int move_by_copy(Place from, Place to, unsigned flags) {
    TreePart part;

    int r = tree_part_init(&part, /* may_be_unnamed= */ false);
    if (r < 0)
        return r;

    r = copy_entry(from, (Place){to.dir, part.temporary}, 0);
    if (r >= 0)
        r = posix_result(renameat2(to.dir, part.temporary, to.dir, to.name, flags));
    if (r < 0) {
        (void)remove_tree(to.dir, part.temporary);
        return r;
    }
    return remove_tree(from.dir, from.name);
}

static int move_path(const char *from, const char *to, unsigned flags) {
    char from_folder[PATH_MAX], to_folder[PATH_MAX];
    const char *from_name = file_split_path(from, from_folder);
    const char *to_name = file_split_path(to, to_folder);
    struct stat st;

    /* A move that cannot work must not leave new folders behind. */
    if (lstat(from, &st) < 0)
        return -errno;
    if (from_name[0] == '\0' || str_equal(from_name, ".."))
        return -EBUSY;
    const char *below = text_after(to, from);
    if (S_ISDIR(st.st_mode) && below && below[0] == '/')
        return -EINVAL;
    int r = dir_make(to_folder, 0777);
    if (r < 0)
        return r;

    r = posix_result(renameat2(AT_FDCWD, from, AT_FDCWD, to, flags));
    if (r != -EXDEV)
        return r;
    auto_close int from_dir = open(from_folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (from_dir < 0)
        return -errno;
    auto_close int to_dir = open(to_folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (to_dir < 0)
        return -errno;
    return move_by_copy((Place){from_dir, from_name}, (Place){to_dir, to_name}, flags);
}

int answer_move(const Query *query, Error *error) {
    const Frame *arguments = &query->arguments;
    char from[PATH_MAX], to[PATH_MAX];

    int r = file_path_argument(arguments, "path", from, error);
    if (r < 0)
        return r;
    r = file_path_argument(arguments, "to", to, error);
    if (r < 0)
        return r;
    r = file_create_as_owner(arguments, error);
    if (r < 0)
        return r;

    r = move_path(from, to, frame_number(arguments, "exclusive", 0) ? RENAME_NOREPLACE : 0);
    if (r < 0)
        return error_system(error, r, "cannot move %.250s to %.250s", from, to);
    return file_entry_answer(to, error);
}
