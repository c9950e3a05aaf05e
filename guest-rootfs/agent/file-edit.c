/* Replaces a text in a file.
 *
 * The new content is written beside the file and renamed over it, so a reader sees all of the old or all of
 * the new. Where that would change the file's owner or part it from its other names, it is written in place.
 */
#include "file-entry.h"
#include "file-questions.h"
#include "file.h"
#include "format.h"
#include "text-replace.h"

#define EDITED_SIZE_MAX (16 * MIB)
/* The locks of copies lie at inode numbers, which are far below this. */
#define LOCKS_START (INT64_C(1) << 60)

typedef struct Edit {
    char path[PATH_MAX]; /* It has no link in it. */
    int fd;
    struct stat st; /* As it was before the content was read. */
    TreePartNote *note;
    Buffer result;
} Edit;

static void edit_done(Edit *edit) {
    fd_close(&edit->fd);
    buffer_done(&edit->result);
}

/* Two edits of one file must not lose each other's change. They take turns by locking a byte of /dev/null,
 * because the file's inode is replaced, and the workload may hold a lock on it. Returns the lock's
 * descriptor. */
static int wait_for_turn(const char *path) {
    struct timespec hash = tree_stamp(path);
    struct flock lock = {.l_type = F_WRLCK, .l_start = LOCKS_START + hash.tv_nsec, .l_len = 1};

    int fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (fd >= 0)
        (void)fcntl(fd, F_OFD_SETLKW, &lock);
    return fd;
}

static int open_file(Edit *edit) {
    if (stat(edit->path, &edit->st) < 0)
        return -errno;
    if (!S_ISREG(edit->st.st_mode))
        return S_ISDIR(edit->st.st_mode) ? -EISDIR : -ENXIO;
    edit->fd = open(edit->path, O_RDWR | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (edit->fd < 0)
        return -errno;
    return posix_result(fstat(edit->fd, &edit->st));
}

static int check_unchanged(const Edit *edit) {
    const struct stat *before = &edit->st;
    struct stat st;

    if (stat(edit->path, &st) < 0)
        return -errno;
    if (st.st_ino != before->st_ino || st.st_size != before->st_size)
        return -ESTALE;
    if (st.st_mtim.tv_sec != before->st_mtim.tv_sec || st.st_mtim.tv_nsec != before->st_mtim.tv_nsec)
        return -ESTALE;
    return 0;
}

static int write_in_place(const Edit *edit) {
    off_t size = (off_t)buffer_size(&edit->result);

    int r = check_unchanged(edit);
    if (r < 0)
        return r;
    /* Take the space first, so that a full disk leaves the old content whole. */
    if (size > 0 && fallocate(edit->fd, FALLOC_FL_KEEP_SIZE, 0, size) < 0 && errno != EOPNOTSUPP)
        return -errno;
    r = pwrite_all(edit->fd, buffer_data(&edit->result), (size_t)size, 0);
    if (r < 0)
        return r;
    return posix_result(ftruncate(edit->fd, size));
}

static int fill_and_rename(const Edit *edit, TreePart *part) {
    struct timespec mtime;

    if (fchown(part->fd, edit->st.st_uid, edit->st.st_gid) < 0)
        return -errno;
    int r = tree_part_write(part, buffer_data(&edit->result), buffer_size(&edit->result));
    if (r < 0)
        return r;
    file_copy_attributes(edit->fd, part->fd);

    r = check_unchanged(edit);
    if (r < 0)
        return r;
    clock_gettime(CLOCK_REALTIME, &mtime);
    return tree_part_commit(part, mtime);
}

static int write_by_rename(const Edit *edit) {
    char folder_path[PATH_MAX];
    TreePart part;

    const char *name = file_split_path(edit->path, folder_path);
    auto_close int folder = open(folder_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return -errno;
    int r = tree_part_init(&part, /* may_be_unnamed= */ true);
    if (r < 0)
        return r;
    part.note = edit->note;

    r = tree_part_open(&part, folder, name, edit->st.st_mode & 07777);
    if (r >= 0)
        r = fill_and_rename(edit, &part);
    tree_part_close(&part);
    return r;
}

static int write_result(const Edit *edit) {
    if (edit->st.st_nlink > 1)
        return write_in_place(edit);

    /* EBUSY means that the file is a mount point. */
    int r = write_by_rename(edit);
    if (r == -EPERM || r == -EACCES || r == -EBUSY)
        return write_in_place(edit);
    return r;
}

/* Returns how often the old text occurs. */
static ssize_t edit_file(const char *path, const Replacement *replacement, TreePartNote *note) {
    ON_EXIT(edit_done) Edit edit = {.fd = -1, .note = note};
    auto_free char *content = NULL;
    size_t size = 0;

    if (!realpath(path, edit.path))
        return -errno;
    auto_close int turn = wait_for_turn(edit.path);
    int r = open_file(&edit);
    if (r < 0)
        return r;
    r = fd_read_all(edit.fd, EDITED_SIZE_MAX, &content, &size);
    if (r < 0)
        return r;

    ssize_t count = text_replace((Bytes){(uint8_t *)content, size}, replacement, &edit.result);
    if (count <= 0 || (count > 1 && !replacement->all))
        return count;
    r = write_result(&edit);
    return r < 0 ? r : count;
}

/* The input is the old text and then the new one. Their sizes show whether it was cut short. */
static int read_texts(const Frame *arguments, char **ret_storage, Replacement *replacement) {
    uint64_t old_size = frame_number(arguments, "old_size", 0);
    uint64_t new_size = frame_number(arguments, "new_size", 0);
    size_t size = 0;

    int r = fd_read_all(STDIN_FILENO, EDITED_SIZE_MAX, ret_storage, &size);
    if (r < 0)
        return r;
    if (old_size == 0 || old_size > size || new_size != size - old_size)
        return -EPIPE;
    replacement->old_text = (Bytes){(uint8_t *)*ret_storage, old_size};
    replacement->new_text = (Bytes){(uint8_t *)*ret_storage + old_size, new_size};
    return 0;
}

int answer_edit(const Query *query, Error *error) {
    Replacement replacement = {.all = frame_number(&query->arguments, "all", 0), .size_max = EDITED_SIZE_MAX};
    ON_EXIT(fields_done) Fields record = {0};
    auto_free char *texts = NULL;
    char path[PATH_MAX];

    int r = file_path_argument(&query->arguments, "path", path, error);
    if (r < 0)
        return r;
    r = read_texts(&query->arguments, &texts, &replacement);
    if (r < 0)
        return error_system(error, r, "cannot receive the texts");

    ssize_t count = edit_file(path, &replacement, query->note);
    if (count == -EFBIG)
        return error_set(error, EFBIG, "cannot edit %s: the limit is %s", path,
                         format_size(EDITED_SIZE_MAX).text);
    if (count == -ESTALE)
        return error_set(error, ESTALE, "cannot edit %s: something else changed it meanwhile", path);
    if (count < 0)
        return error_system(error, (int)count, "cannot edit %s", path);

    fields_add_number(&record, "count", (uint64_t)count);
    query_answer(&record);
    return 0;
}
