/* Walks a file or a folder, and passes each entry to a TreeWriter. */
#include "tree-pack.h"

#include <search.h>

#include "file.h"
#include "tree-pack-file.h"

typedef struct Walk {
    TreeWriter *writer;
    void *linked_files; /* A tsearch() tree of the LinkedFiles that have been sent. */
} Walk;

/* A file that has more than one name. */
typedef struct LinkedFile {
    dev_t device;
    ino_t inode;
    char path[]; /* The path under which the stream has its content. */
} LinkedFile;

typedef struct Entry {
    int dir;
    const char *path; /* It is relative to `dir`. */
    const char *name; /* The name in the stream. A folder with the name "" gives only its contents. */
    bool follow_link;
} Entry;

static int pack_entry(Walk *walk, const Entry *entry);

static int open_entry(const Entry *entry) {
    /* O_NONBLOCK keeps this from hanging if the entry has just been replaced by a FIFO. */
    int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;

    if (!entry->follow_link)
        flags |= O_NOFOLLOW;
    return posix_result(openat(entry->dir, entry->path, flags));
}

static int compare_linked_files(const void *left, const void *right) {
    const LinkedFile *a = left, *b = right;

    if (a->device != b->device)
        return a->device < b->device ? -1 : 1;
    if (a->inode != b->inode)
        return a->inode < b->inode ? -1 : 1;
    return 0;
}

static const char *find_earlier_name(const Walk *walk, const struct stat *st) {
    LinkedFile key = {.device = st->st_dev, .inode = st->st_ino};

    LinkedFile **found = tfind(&key, &walk->linked_files, compare_linked_files);
    return found ? (*found)->path : NULL;
}

/* If the name cannot be remembered, the file's other names are sent as copies. */
static void remember_name(Walk *walk, const char *name, const struct stat *st) {
    const char *path = tree_writer_path(walk->writer, name);
    size_t size = strlen(path) + 1;

    /* The receiver may put a longer name in place of the path's first. */
    if (size > PATH_MAX - NAME_MAX)
        return;
    LinkedFile *file = malloc(sizeof *file + size);
    if (!file)
        return;
    file->device = st->st_dev;
    file->inode = st->st_ino;
    memcpy(file->path, path, size);
    if (!tsearch(file, &walk->linked_files, compare_linked_files))
        free(file);
}

static int pack_file(Walk *walk, const Entry *entry, const struct stat *st) {
    TreeWriter *writer = walk->writer;
    bool is_linked = writer->extended && writer->hard_links && st->st_nlink > 1;

    const char *earlier_name = is_linked ? find_earlier_name(walk, st) : NULL;
    if (earlier_name) {
        tree_writer_hard_link(writer, entry->name, earlier_name);
        return 0;
    }

    auto_close int fd = open_entry(entry);
    if (fd < 0)
        return fd;
    bool is_sent = tree_pack_file(writer, entry->name, fd);
    if (is_sent && is_linked)
        remember_name(walk, entry->name, st);
    return 0;
}

static int pack_link(TreeWriter *writer, const Entry *entry, struct stat *st) {
    char target[PATH_MAX];

    ssize_t size = readlinkat(entry->dir, entry->path, target, sizeof target - 1);
    if (size < 0)
        return -errno;

    st->st_size = size;
    tree_writer_entry(writer, entry->name, st);
    tree_writer_data(writer, target, (size_t)size);
    return 0;
}

static int pack_contents(Walk *walk, DIR *stream) {
    while (walk->writer->result >= 0) {
        /* At the end of the folder, errno stays 0. */
        errno = 0;
        const struct dirent *found = dir_next(stream);
        if (!found)
            return -errno;

        Entry entry = {.dir = dirfd(stream), .path = found->d_name, .name = found->d_name};
        int r = pack_entry(walk, &entry);
        /* An entry that was removed during the walk is not a failure. */
        if (r < 0 && r != -ENOENT)
            tree_writer_unreadable(walk->writer, entry.name, r);
    }
    return 0;
}

static int pack_directory(Walk *walk, const Entry *entry, const struct stat *st) {
    auto_close int fd = open_entry(entry);
    if (fd < 0)
        return fd;
    auto_closedir DIR *stream = fdopendir(fd);
    if (!stream)
        return -errno;
    (void)take_fd(&fd);

    if (entry->name[0] == '\0')
        return pack_contents(walk, stream);

    if (!tree_writer_enter(walk->writer, entry->name, st))
        return 0;
    int r = pack_contents(walk, stream);
    tree_writer_leave(walk->writer);
    return r;
}

static bool is_skipped(TreeWriter *writer, const char *name, const struct stat *st) {
    if (!writer->skips || name[0] == '\0')
        return false;
    return writer->skips(tree_writer_path(writer, name), S_ISDIR(st->st_mode), writer->skips_userdata);
}

static int pack_entry(Walk *walk, const Entry *entry) {
    TreeWriter *writer = walk->writer;
    struct stat st;

    if (fstatat(entry->dir, entry->path, &st, entry->follow_link ? 0 : AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;

    if (is_skipped(writer, entry->name, &st))
        return 0;
    /* Even an unchanged directory is walked, because it may hold changed files. */
    if (S_ISDIR(st.st_mode))
        return pack_directory(walk, entry, &st);
    if (!tree_writer_wants(writer, entry->name, &st))
        return 0;
    if (!tree_writer_admits(writer, entry->name, &st))
        return 0;
    if (S_ISREG(st.st_mode))
        return pack_file(walk, entry, &st);
    if (S_ISLNK(st.st_mode))
        return pack_link(writer, entry, &st);

    /* A device, FIFO or socket is named, and never opened. */
    tree_writer_entry(writer, entry->name, &st);
    return 0;
}

static int walk_path(const char *path, TreeWriter *writer) {
    Walk walk = {.writer = writer};
    char name[NAME_MAX + 1];

    tree_top_name(path, name);
    int r = pack_entry(&walk, &(Entry){.dir = AT_FDCWD, .path = path, .name = name, .follow_link = true});
    tdestroy(walk.linked_files, free);
    return r;
}

void tree_pack_limit(const char *path, TreeWriter *writer, uint64_t size_max) {
    tree_writer_begin_survey(writer, size_max);
    /* tree_pack() meets the same failure, and reports it. */
    (void)walk_path(path, writer);
    tree_writer_end_survey(writer);
}

int tree_pack(const char *path, TreeWriter *writer, Error *error) {
    int r = walk_path(path, writer);
    if (r < 0)
        return error_system(error, r, "cannot read %s", path);
    return tree_writer_finish(writer);
}
