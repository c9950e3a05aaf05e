/* Writes files as they arrive from the host, and unpacks a tree that has arrived whole.
 *
 * The host does not know whether an upload is complete until it has passed all of it on. So nothing that
 * exists is changed here before the end of its new content has come. */
#include <sys/fsuid.h>
#include <sys/xattr.h>

#include "file-entry.h"
#include "file-questions.h"
#include "file.h"
#include "text.h"
#include "tree-unpack.h"

#define NEW_FILE_MODE 0644
#define SCRATCH_FOLDER "/var/tmp"
#define ATTRIBUTE_NAMES_MAX (8 * KIB)

/* Returns a file with no name. */
static int open_unnamed_file(const char *folder) {
    int fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (fd >= 0)
        return fd;

    /* A guest's root is an overlay, which may lack unnamed files. */
    auto_free char *path = text_format("%s/.sbx-XXXXXX", folder);
    if (!path)
        return -ENOMEM;
    fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        return -errno;
    (void)unlink(path);
    return fd;
}

/* Returns a file with no name, on the same disk as `path` if that can be. The path need not exist. */
static int open_staging_file(const char *path) {
    char folder[PATH_MAX];

    snprintf(folder, sizeof folder, "%s", path);
    for (;;) {
        int fd = open_unnamed_file(folder);
        if (fd >= 0)
            return fd;
        char *slash = strrchr(folder, '/');
        if (fd != -ENOENT || slash == folder)
            break;
        *slash = '\0';
    }

    int fd = open_unnamed_file(SCRATCH_FOLDER);
    return fd >= 0 ? fd : open_unnamed_file("/tmp");
}

/* Single files */

typedef struct Incoming {
    Fields header; /* The record that came before the content. */
    char path[PATH_MAX];
    int folder;
    int staging; /* If this is open, the content waits in it, and the part is not open yet. */
    TreePart part;
} Incoming;

static void incoming_done(Incoming *file) {
    tree_part_close(&file->part);
    fd_close(&file->folder);
    fd_close(&file->staging);
    fields_done(&file->header);
}

static int open_part(Incoming *file) {
    Frame header = fields_as_frame(&file->header);
    mode_t mode = (mode_t)frame_number(&header, "mode", NEW_FILE_MODE) & 0777;
    bool keeps_mode = !frame_field(&header, "mode", NULL);

    int r =
        tree_part_open_in_place(&file->part, file->folder, strrchr(file->path, '/') + 1, mode, keeps_mode);
    return r == -EMLINK ? -ELOOP : r;
}

/* If the file's folder takes no new file, a part would write straight to the file, and empty it first. */
static bool needs_staging(const char *path) {
    char folder[PATH_MAX];
    struct stat st;

    auto_free char *real = realpath(path, NULL);
    if (!real || stat(real, &st) < 0 || !S_ISREG(st.st_mode))
        return false;
    if (faccessat(AT_FDCWD, real, W_OK, 0) < 0)
        return false;
    file_split_path(real, folder);
    return faccessat(AT_FDCWD, folder, W_OK, 0) < 0;
}

static int begin_file(Incoming *file) {
    char folder[PATH_MAX];

    const char *name = file_split_path(file->path, folder);
    if (name[0] == '\0')
        return -EISDIR;
    file->folder = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (file->folder < 0) {
        int r = dir_make(folder, 0777);
        if (r < 0)
            return r;
        file->folder = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    }
    if (file->folder < 0)
        return -errno;

    if (!needs_staging(file->path))
        return open_part(file);
    file->staging = open_staging_file(SCRATCH_FOLDER);
    return MIN(file->staging, 0);
}

static int pass_staged_content(Incoming *file) {
    char block[LINK_CHUNK];

    int r = open_part(file);
    for (off_t offset = 0; r >= 0;) {
        ssize_t n = pread(file->staging, block, sizeof block, offset);
        if (n <= 0)
            return posix_result((int)n);
        r = tree_part_write(&file->part, block, (size_t)n);
        offset += n;
    }
    return r;
}

static int remove_attributes(int fd, const char *prefix) {
    char names[ATTRIBUTE_NAMES_MAX];

    ssize_t size = flistxattr(fd, names, sizeof names);
    for (const char *name = names; size > 0 && name < names + size; name += strlen(name) + 1) {
        const char *short_name = text_after(name, USER_ATTRIBUTE_PREFIX);
        if (!short_name || !text_after(short_name, prefix))
            continue;
        if (fremovexattr(fd, name) < 0)
            return -errno;
    }
    return 0;
}

static int set_attributes(int fd, const Frame *header) {
    const char *cleared = frame_field(header, "clear", NULL);
    const char *name = NULL;

    int r = cleared ? remove_attributes(fd, cleared) : 0;
    if (r < 0)
        return r;
    while ((name = frame_field(header, "attribute", name))) {
        const char *value = frame_field(header, "value", name) ?: "";

        auto_free char *full_name = text_format(USER_ATTRIBUTE_PREFIX "%s", name);
        if (!full_name)
            return -ENOMEM;
        if (fsetxattr(fd, full_name, value, strlen(value), 0) < 0)
            return -errno;
    }
    return 0;
}

static int end_file(Incoming *file, bool sets_owner) {
    Frame header = fields_as_frame(&file->header);
    TreePart *part = &file->part;
    struct timespec mtime;

    int r = file->staging >= 0 ? pass_staged_content(file) : 0;
    if (r < 0)
        return r;

    int fd = part->target >= 0 ? part->target : part->fd;
    r = set_attributes(fd, &header);
    if (r < 0)
        return r;
    /* A call with an invalid id gives the current one, which file_create_as_owner() has set. */
    uid_t uid = (uid_t)setfsuid((uid_t)-1);
    gid_t gid = (gid_t)setfsgid((gid_t)-1);
    bool is_new = part->target < 0 && !part->is_direct;
    if (sets_owner && !is_new && !part->is_device && fchown(fd, uid, gid) < 0)
        return -errno;

    clock_gettime(CLOCK_REALTIME, &mtime);
    r = tree_part_commit(part, mtime);
    if (r < 0 || !sets_owner || !is_new)
        return r;
    /* A new file has its owner, but may have its folder's group. A watcher hears of a change only to a file
     * that has a name, so this comes last. The workload may have taken the file away by now. */
    r = posix_result(fchownat(part->dir, part->name, uid, gid, AT_SYMLINK_NOFOLLOW));
    return r == -ENOENT ? 0 : r;
}

/* Returns 1 with a frame, or 0 at the end of the input. */
static int next_input(Frame *ret) {
    static Link input = {.fd = STDIN_FILENO, .payload_max = LINK_CHUNK};

    for (;;) {
        int r = link_next(&input, ret);
        if (r != 0)
            return r;
        r = link_fill(&input);
        if (r < 0)
            return r == -ECONNRESET ? 0 : r;
    }
}

static int receive_content(Incoming *file) {
    for (;;) {
        Frame frame;

        int r = next_input(&frame);
        if (r <= 0)
            return r < 0 ? r : -EPIPE;
        if (frame.type == FRAME_EOF)
            return 0;
        if (file->staging >= 0)
            r = write_all(file->staging, frame.payload, frame.size);
        else
            r = tree_part_write(&file->part, frame.payload, frame.size);
        if (r < 0)
            return r;
    }
}

static int receive_file(const Query *query, const Frame *header, Error *error) {
    Incoming file = {.folder = -1, .staging = -1};

    int r = file_path_argument(header, "path", file.path, error);
    if (r < 0)
        return r;
    r = tree_part_init(&file.part, /* may_be_unnamed= */ true);
    file.part.note = query->note;
    if (r >= 0)
        r = buffer_append(&file.header.buffer, header->payload, header->size);
    if (r >= 0)
        r = begin_file(&file);
    if (r >= 0)
        r = receive_content(&file);
    if (r >= 0)
        r = end_file(&file, frame_field(&query->arguments, "owner", NULL) != NULL);
    incoming_done(&file);
    if (r < 0)
        return error_system(error, r, "cannot write %s", file.path);
    return file_entry_answer(file.path, error);
}

int answer_write(const Query *query, Error *error) {
    int r = file_create_as_owner(&query->arguments, error);

    while (r >= 0) {
        Frame header;

        r = next_input(&header);
        if (r < 0)
            return error_system(error, r, "cannot receive the files");
        if (r == 0)
            break;
        r = receive_file(query, &header, error);
    }
    return r;
}

/* Trees */

/* Keeps the input in the staging file, and checks that it is a whole stream. */
static int stage_tree(int staging, const TreeRules *rules, Error *error) {
    ON_EXIT(tree_unpacker_free) TreeUnpacker *checker = NULL;
    char block[LINK_WINDOW];

    int r = tree_unpacker_new(-1, rules, &checker);
    if (r < 0)
        return error_system(error, r, "cannot check the files");
    for (;;) {
        ssize_t n = read(STDIN_FILENO, block, sizeof block);
        if (n <= 0)
            return tree_unpacker_finish(checker, error);
        r = tree_unpacker_feed(checker, block, (size_t)n, error);
        if (r < 0)
            return r;
        r = write_all(staging, block, (size_t)n);
        if (r < 0)
            return error_system(error, r, "cannot hold the files");
    }
}

static int unpack_staged_tree(int staging, TreeUnpacker *unpacker, Error *error) {
    char block[LINK_WINDOW];

    for (off_t offset = 0;;) {
        ssize_t n = pread(staging, block, sizeof block, offset);
        if (n < 0)
            return error_system(error, errno, "cannot read the files back");
        if (n == 0)
            break;
        /* The disk need not have room for the files twice. */
        (void)fallocate(staging, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, n);
        int r = tree_unpacker_feed(unpacker, block, (size_t)n, error);
        if (r < 0)
            return r;
        offset += n;
    }

    /* The unpacker returns -EIO for any entry that failed. The host wants to know that entry's own errno. */
    int r = tree_unpacker_finish(unpacker, error);
    int first_errno = tree_unpacker_report(unpacker)->first_failed_errno;
    return r == -EIO && first_errno > 0 ? -first_errno : r;
}

/* A tar's checksum comes after its files, so none of them is written until the whole stream is here. */
int answer_unpack(const Query *query, Error *error) {
    const TreeRules rules = {
        .size_max = UINT64_MAX, .mode_mask = 0777, .any_links = true, .part_note = query->note};
    ON_EXIT(tree_unpacker_free) TreeUnpacker *unpacker = NULL;
    char path[PATH_MAX];

    int r = file_path_argument(&query->arguments, "path", path, error);
    if (r < 0)
        return r;
    auto_close int staging = open_staging_file(path);
    if (staging < 0)
        return error_system(error, staging, "cannot hold the files");
    r = stage_tree(staging, &rules, error);
    if (r < 0)
        return r;

    r = dir_make(path, 0777);
    if (r < 0)
        return error_system(error, r, "cannot make the folder %s", path);
    r = tree_unpacker_new_at(path, "", &rules, &unpacker, error);
    if (r < 0)
        return r;
    return unpack_staged_tree(staging, unpacker, error);
}
