/* Reads an ext4 disk with libext2fs, without mounting it. The disk may be damaged by a crash, or crafted. */
#include "salvage-walk.h"

#include <ext2fs/ext2fs.h>
#include <search.h>

#include "format.h"
#include "inventory.h"
#include "text.h"

/* This leaves room for a job's inputs and its results together. Without a limit, folders that are linked more
 * than once could make a small disk yield entries almost without end. */
#define ENTRIES_MAX (2 * (uint64_t)TREE_ENTRIES_MAX)

typedef struct Walk {
    ext2_filsys fs;
    TreeWriter *writer;
    uint64_t entries;
    ext2_ino_t ancestors[TREE_DEPTH_MAX + 1]; /* The folder that is being read at each depth. */

    /* To find deletions, the survey notes each path that is there. One that it misses would seem deleted. */
    bool notes_paths, has_missed_paths;
    void *paths; /* A tsearch() tree, in the form of a deletion list's entries. */
} Walk;

/* In ext4, the "extra" field of a time has two more bits of the seconds, and above them the nanoseconds. */
static struct stat to_stat(const struct ext2_inode_large *inode) {
    int64_t epochs = inode->i_mtime_extra & EXT4_EPOCH_MASK;

    return (struct stat){
        .st_mode = inode->i_mode,
        .st_size = (off_t)(EXT2_I_SIZE(inode) & INT64_MAX),
        .st_mtim = {(int32_t)inode->i_mtime + (epochs << 32), inode->i_mtime_extra >> EXT4_EPOCH_BITS},
        .st_ctim = {(int32_t)inode->i_ctime, inode->i_ctime_extra >> EXT4_EPOCH_BITS},
    };
}

/* Returns how many of the `size` bytes were not copied. */
static uint64_t copy_readable_part(Walk *walk, ext2_ino_t number, uint64_t size) {
    static char block[64 * KIB];
    ext2_file_t file = NULL;

    if (ext2fs_file_open(walk->fs, number, 0, &file) != 0)
        return size;
    while (size > 0 && walk->writer->result >= 0) {
        unsigned got = 0;
        errcode_t code = ext2fs_file_read(file, block, (unsigned)MIN(size, sizeof block), &got);
        if (code != 0 || got == 0)
            break;
        tree_writer_data(walk->writer, block, got);
        size -= got;
    }
    ext2fs_file_close(file);
    return size;
}

static void copy_contents(Walk *walk, ext2_ino_t number, const char *name, uint64_t size) {
    uint64_t missing = copy_readable_part(walk, number, size);

    /* What could be read of a damaged file is kept, since there is no other copy of it. */
    tree_writer_end_file(walk->writer, name, missing > 0 ? EIO : 0);
}

static void salvage_file(Walk *walk, ext2_ino_t number, struct ext2_inode_large *inode, const char *name,
                         const struct stat *st) {
    if (!tree_writer_admits(walk->writer, name, st))
        return;
    if (S_ISLNK(st->st_mode) && (st->st_size == 0 || st->st_size >= PATH_MAX)) {
        tree_writer_unreadable(walk->writer, name, EIO);
        return;
    }
    tree_writer_entry(walk->writer, name, st);
    /* The target of a short link is stored in the inode, in place of the block numbers. */
    if (S_ISLNK(st->st_mode) && st->st_size < (off_t)sizeof inode->i_block)
        tree_writer_data(walk->writer, inode->i_block, (size_t)st->st_size);
    else if (S_ISLNK(st->st_mode) || S_ISREG(st->st_mode))
        copy_contents(walk, number, name, (uint64_t)st->st_size);
}

static int on_entry(struct ext2_dir_entry *entry, int offset, int block_size, char *block, void *userdata);

static int compare_paths(const void *a, const void *b) {
    return strcmp(a, b);
}

static void note_path(Walk *walk, const char *name, const struct stat *st) {
    char *path = text_format("%s%s", tree_writer_path(walk->writer, name), S_ISDIR(st->st_mode) ? "/" : "");

    char **stored = path ? tsearch(path, &walk->paths, compare_paths) : NULL;
    if (!stored)
        walk->has_missed_paths = true;
    if (!stored || *stored != path)
        free(path);
}

/* This is a PresenceCheck. */
static int is_present(const char *path, void *userdata) {
    const Walk *walk = userdata;

    if (tfind(path, &walk->paths, compare_paths))
        return 1;
    return walk->has_missed_paths ? -EIO : 0;
}

static void report_unreadable(Walk *walk, const char *name, int code) {
    walk->has_missed_paths = true;
    tree_writer_unreadable(walk->writer, name, code);
}

static bool is_ancestor(const Walk *walk, ext2_ino_t number) {
    for (unsigned i = 0; i <= walk->writer->depth; i++)
        if (walk->ancestors[i] == number)
            return true;
    return false;
}

static void salvage_directory(Walk *walk, ext2_ino_t number, const char *name, const struct stat *st) {
    /* On a crafted disk, a folder can contain itself. */
    if (is_ancestor(walk, number)) {
        report_unreadable(walk, name, EUCLEAN);
        return;
    }
    if (!tree_writer_enter(walk->writer, name, st))
        return;
    walk->ancestors[walk->writer->depth] = number;
    errcode_t code = ext2fs_dir_iterate(walk->fs, number, 0, NULL, on_entry, walk);
    tree_writer_leave(walk->writer);
    if (code != 0)
        report_unreadable(walk, name, EIO);
}

static bool is_skipped(const Walk *walk, const char *name) {
    if (name[0] == '\0' || strchr(name, '/'))
        return true;
    if (str_equal(name, ".") || str_equal(name, ".."))
        return true;
    return walk->writer->depth == 0 && str_equal(name, "lost+found");
}

static int on_entry(struct ext2_dir_entry *entry, int offset, int block_size, char *block, void *userdata) {
    Walk *walk = userdata;
    struct ext2_inode_large inode = {0};
    char name[NAME_MAX + 1];

    snprintf(name, sizeof name, "%.*s", ext2fs_dirent_name_len(entry), entry->name);
    if (is_skipped(walk, name))
        return 0;
    walk->entries++;
    if (walk->entries > ENTRIES_MAX || walk->writer->result < 0)
        return DIRENT_ABORT;

    /* If the VM crashed, a name may have reached the disk while its inode did not. */
    errcode_t code = ext2fs_read_inode_full(walk->fs, entry->inode, EXT2_INODE(&inode), sizeof inode);
    if (code != 0 || inode.i_links_count == 0) {
        report_unreadable(walk, name, EIO);
        return 0;
    }
    struct stat st = to_stat(&inode);
    if (walk->notes_paths)
        note_path(walk, name, &st);
    if (S_ISDIR(st.st_mode))
        salvage_directory(walk, entry->inode, name, &st);
    else if (tree_writer_wants(walk->writer, name, &st))
        salvage_file(walk, entry->inode, &inode, name, &st);
    return 0;
}

static int walk_tree(Walk *walk) {
    walk->entries = 0;
    if (ext2fs_dir_iterate(walk->fs, walk->ancestors[0], 0, NULL, on_entry, walk) != 0)
        return -EIO;
    return walk->entries > ENTRIES_MAX ? -EIO : 0;
}

/* No link is followed, because its target would mean something else here than in the guest. */
static int find_folder(ext2_filsys fs, const char *path, ext2_ino_t *number) {
    while (*path) {
        size_t length = strcspn(path, "/");
        if (ext2fs_lookup(fs, *number, path, (int)length, NULL, number) != 0)
            return -ENOENT;
        if (ext2fs_check_directory(fs, *number) != 0)
            return -ENOTDIR;
        path += length + strspn(path + length, "/");
    }
    return 0;
}

static int open_disk(Walk *walk, int disk, const char *top) {
    /* unixfd_io_manager takes a descriptor's number in place of a path. Checksums are ignored, because the
     * disk of a crashed VM may have stale ones on data that is still good. */
    int flags = EXT2_FLAG_64BITS | EXT2_FLAG_IGNORE_CSUM_ERRORS;
    if (ext2fs_open(format_count((uint64_t)disk).text, flags, 0, 0, unixfd_io_manager, &walk->fs) != 0)
        return -EUCLEAN;
    walk->ancestors[0] = EXT2_ROOT_INO;
    return find_folder(walk->fs, top ?: "", &walk->ancestors[0]);
}

static void survey(Walk *walk, const SalvageRequest *request) {
    walk->notes_paths = request->lists_deletions;
    tree_writer_begin_survey(walk->writer, request->size_max);
    /* The second walk meets the same failures, and reports them. */
    if (walk_tree(walk) < 0)
        walk->has_missed_paths = true;
    tree_writer_end_survey(walk->writer);
    walk->notes_paths = false;
}

/* Only a workspace has an inventory. What was deleted from the image cannot be told without the image. */
static void send_deletions(Walk *walk, int disk, const char *top, bool was_surveyed) {
    TreeWriter *writer = walk->writer;
    ON_EXIT(deletions_done) DeletionList deletions = {0};

    if (was_surveyed && writer->changed_only)
        inventory_find_deletions(disk, top ?: "", is_present, walk, &deletions);
    else
        deletions.is_partial = true;
    writer->result = deletions_send(&deletions, writer->sink, writer->userdata);
}

int salvage_walk(int disk, const SalvageRequest *request, TreeWriter *writer) {
    Walk walk = {.writer = writer};

    int r = open_disk(&walk, disk, request->top);
    if (r >= 0 && writer->extended)
        survey(&walk, request);
    if (request->lists_deletions)
        send_deletions(&walk, disk, request->top, r >= 0);
    tdestroy(walk.paths, free);

    if (r >= 0)
        r = walk_tree(&walk);
    if (r < 0)
        tree_writer_unreadable(writer, r == -ENOENT || r == -ENOTDIR ? "the folder" : "workspace", -r);
    r = tree_writer_finish(writer);
    if (walk.fs)
        ext2fs_free(walk.fs);
    return r;
}
