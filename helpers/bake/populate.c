/* Others may be able to write to the folder during the copy. So each entry is opened relative to its parent,
 * and no link is followed. */
#include "populate.h"

#include <et/com_err.h>
#include <search.h>

#include "disk-folder.h"
#include "disk-inode.h"
#include "disk-inventory.h"
#include "ext4-superblock.h"
#include "file.h"
#include "source-file.h"
#include "text.h"
#include "tree.h"

/* A file with several names, one of which has been copied. */
typedef struct LinkedFile {
    dev_t device;
    ino_t original;
    ext2_ino_t copy;
} LinkedFile;

typedef struct Copy {
    ext2_filsys fs;
    const char *label; /* It is NULL if there is nothing to copy. */
    bool is_volume;    /* A volume has no inventory, because it has no results. */
    uid_t uid;
    gid_t gid;
    Error *error;
    void *linked_files; /* A tsearch() tree of LinkedFile. */
    DeletionList inventory;

    /* The entry that is being copied. */
    unsigned depth;
    char path[TREE_PATH_MAX];
} Copy;

typedef struct Listing {
    struct dirent **names;
    int count;
} Listing;

static int copy_contents(Copy *copy, int folder, ext2_ino_t number, ext2_ino_t parent);

static void listing_done(Listing *listing) {
    for (int i = 0; i < listing->count; i++)
        free(listing->names[i]);
    free(listing->names);
}

static int read_failed(const Copy *copy, int code) {
    if (code == -ESTALE)
        return error_set(copy->error, code, "%s/%.600s " SOURCE_FILE_CHANGED, copy->label, copy->path);
    return error_system(copy->error, code, "cannot read %s/%.600s", copy->label, copy->path);
}

/* Turns a result of libext2fs into a negative errno. */
static int check_write(const Copy *copy, errcode_t code) {
    if (code == 0)
        return 0;
    if (code == EXT2_ET_BLOCK_ALLOC_FAIL || code == EXT2_ET_INODE_ALLOC_FAIL)
        return error_set(copy->error, EFBIG, "%s",
                         copy->is_volume ? "it does not fit in the volume; ask for a larger one"
                                         : "it does not fit on its disk; raise Disk= or --disk");
    /* A write to a regular file is short only if its file system is full. */
    if (code == ENOSPC || code == EDQUOT || code == EXT2_ET_SHORT_WRITE)
        return error_set(copy->error, ENOSPC, "the host has no space left for its disk");
    initialize_ext2_error_table();
    return error_set(copy->error, EIO, "cannot copy %s/%.600s: %s", copy->label ?: "", copy->path,
                     error_message(code));
}

/* An entry that was removed after its folder was listed is left out. These return 0 for such an entry, and
 * otherwise 1 with the inode of the copy. */
static int skip_if_removed(const Copy *copy, int code) {
    if (code == -ENOENT)
        return 0;
    return read_failed(copy, code);
}

static int make_inode(const Copy *copy, const struct stat *st, const char *target, ext2_ino_t *ret) {
    int r = check_write(copy, disk_inode_new(copy->fs, st, target, ret));
    if (r < 0)
        return r;
    return 1;
}

static int copy_data(const Copy *copy, SourceFile *source, ext2_file_t file) {
    static char block[256 * KIB];

    for (;;) {
        uint64_t offset = 0;

        ssize_t n = source_file_read(source, block, sizeof block, &offset);
        if (n < 0)
            return read_failed(copy, (int)n);
        if (n == 0)
            return 0;
        int r = check_write(copy, disk_inode_write(file, offset, block, (size_t)n));
        if (r < 0)
            return r;
    }
}

/* `st` is replaced by the attributes of the file that was opened. */
static int copy_file(const Copy *copy, int folder, const char *name, struct stat *st, ext2_ino_t *ret) {
    ON_EXIT(source_file_done) SourceFile source = {.fd = -1};
    ext2_file_t file = NULL;

    int r = source_file_open(folder, name, &source);
    if (r < 0)
        return skip_if_removed(copy, r);
    *st = source.st;
    r = make_inode(copy, st, NULL, ret);
    if (r < 0)
        return r;

    r = check_write(copy, ext2fs_file_open(copy->fs, *ret, EXT2_FILE_WRITE, &file));
    if (r < 0)
        return r;
    r = copy_data(copy, &source, file);
    errcode_t closing = ext2fs_file_close(file);
    if (r < 0)
        return r;
    r = check_write(copy, closing);
    if (r < 0)
        return r;
    return 1;
}

static int copy_symlink(const Copy *copy, int folder, const char *name, const struct stat *st,
                        ext2_ino_t *ret) {
    char target[PATH_MAX];

    ssize_t size = readlinkat(folder, name, target, sizeof target - 1);
    if (size < 0)
        return skip_if_removed(copy, -errno);
    target[size] = '\0';
    return make_inode(copy, st, target, ret);
}

static int copy_folder(Copy *copy, int folder, const char *name, const struct stat *st, ext2_ino_t parent,
                       ext2_ino_t *ret) {
    auto_close int fd = dir_open(folder, name);
    if (fd < 0)
        return skip_if_removed(copy, fd);
    int r = make_inode(copy, st, NULL, ret);
    if (r < 0)
        return r;
    r = copy_contents(copy, fd, *ret, parent);
    if (r < 0)
        return r;
    return 1;
}

static int copy_by_type(Copy *copy, int folder, const char *name, struct stat *st, ext2_ino_t parent,
                        ext2_ino_t *ret) {
    if (S_ISDIR(st->st_mode))
        return copy_folder(copy, folder, name, st, parent, ret);
    if (S_ISREG(st->st_mode))
        return copy_file(copy, folder, name, st, ret);
    if (S_ISLNK(st->st_mode))
        return copy_symlink(copy, folder, name, st, ret);
    return make_inode(copy, st, NULL, ret);
}

static int compare_files(const void *a, const void *b) {
    const LinkedFile *first = a, *second = b;

    if (first->device != second->device)
        return first->device < second->device ? -1 : 1;
    if (first->original != second->original)
        return first->original < second->original ? -1 : 1;
    return 0;
}

static bool has_other_names(const struct stat *st) {
    return !S_ISDIR(st->st_mode) && st->st_nlink > 1;
}

/* Returns the inode of the copy that was made for another name of this file, or 0. */
static ext2_ino_t find_earlier_copy(const Copy *copy, const struct stat *st) {
    LinkedFile key = {.device = st->st_dev, .original = st->st_ino};

    if (!has_other_names(st))
        return 0;
    LinkedFile **found = tfind(&key, &copy->linked_files, compare_files);
    return found ? (*found)->copy : 0;
}

static int remember_copy(Copy *copy, const struct stat *st, ext2_ino_t number) {
    if (!has_other_names(st))
        return 0;

    auto_free LinkedFile *file = malloc(sizeof *file);
    if (!file)
        return error_oom(copy->error);
    *file = (LinkedFile){.device = st->st_dev, .original = st->st_ino, .copy = number};
    LinkedFile **stored = tsearch(file, &copy->linked_files, compare_files);
    if (!stored)
        return error_oom(copy->error);
    if (*stored == file)
        (void)TAKE(file);
    return 0;
}

/* The guest removes an empty lost+found, and salvage passes over it, so it must never count as deleted. */
static void add_to_inventory(Copy *copy, const struct stat *st) {
    char path[TREE_PATH_MAX + 1];

    snprintf(path, sizeof path, "%s%s", copy->path, S_ISDIR(st->st_mode) ? "/" : "");
    if (!text_after(path, "lost+found/") && !str_equal(path, "lost+found"))
        deletions_add(&copy->inventory, path);
}

/* Fills in the inode and the mode of `entry`. The inode stays 0 if the entry has been removed. */
static int copy_entry(Copy *copy, int folder, ext2_ino_t parent, FolderEntry *entry) {
    struct stat st;

    if (fstatat(folder, entry->name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return skip_if_removed(copy, -errno);
    if (!copy->is_volume)
        add_to_inventory(copy, &st);
    entry->mode = st.st_mode;
    entry->inode = find_earlier_copy(copy, &st);
    if (entry->inode != 0) {
        struct timespec stamp = tree_stamp(TREE_STAMP_HARD_LINKED);
        return check_write(copy, disk_inode_add_link(copy->fs, entry->inode, stamp));
    }

    int r = copy_by_type(copy, folder, entry->name, &st, parent, &entry->inode);
    if (r <= 0)
        return r;
    Ownership ownership = {.uid = copy->uid, .gid = copy->gid, .stamp = tree_stamp(copy->path)};
    r = check_write(copy, disk_inode_set_times_and_owner(copy->fs, entry->inode, &st, &ownership));
    if (r < 0)
        return r;
    return remember_copy(copy, &st, entry->inode);
}

/* Runs copy_entry() with copy->path and copy->depth set for the entry. */
static int visit_entry(Copy *copy, int folder, ext2_ino_t parent, FolderEntry *entry) {
    size_t used = strlen(copy->path);

    if (copy->depth == TREE_DEPTH_MAX)
        return error_set(copy->error, ELOOP, "its folders are nested deeper than the limit of %d",
                         TREE_DEPTH_MAX);
    snprintf(copy->path + used, sizeof copy->path - used, "%s%s", used > 0 ? "/" : "", entry->name);
    copy->depth++;
    int r = copy_entry(copy, folder, parent, entry);
    copy->depth--;
    copy->path[used] = '\0';
    return r;
}

static int is_not_a_dot(const struct dirent *entry) {
    return !str_equal(entry->d_name, ".") && !str_equal(entry->d_name, "..");
}

static int copy_contents(Copy *copy, int folder, ext2_ino_t number, ext2_ino_t parent) {
    ON_EXIT(listing_done) Listing listing = {0};
    size_t count = 0;

    listing.count = scandirat(folder, ".", &listing.names, is_not_a_dot, alphasort);
    if (listing.count < 0)
        return read_failed(copy, -errno);
    if (listing.count > TREE_ENTRIES_MAX)
        return read_failed(copy, -E2BIG);
    auto_free FolderEntry *entries = calloc((size_t)listing.count + 1, sizeof *entries);
    if (!entries)
        return error_oom(copy->error);

    for (int i = 0; i < listing.count; i++) {
        /* A name that is replaced while its folder is being listed can appear twice. */
        const char *name = listing.names[i]->d_name;
        if (i > 0 && str_equal(name, listing.names[i - 1]->d_name))
            continue;

        entries[count] = (FolderEntry){.name = name};
        int r = visit_entry(copy, folder, number, &entries[count]);
        if (r < 0)
            return r;
        if (entries[count].inode != 0)
            count++;
    }
    return check_write(copy, disk_folder_write(copy->fs, number, parent, entries, count));
}

static int fill_disk(Copy *copy, int disk) {
    /* With the default type, each search for a free block would scan the blocks that are already used. */
    copy->fs->default_bitmap_type = EXT2FS_BMAP64_RBTREE;
    int r = check_write(copy, ext2fs_read_bitmaps(copy->fs));
    if (r < 0)
        return r;
    r = check_write(copy, disk_inode_free_lost_and_found(copy->fs));
    if (r < 0)
        return r;
    if (copy->label)
        r = copy_contents(copy, AT_FDCWD, EXT2_ROOT_INO, EXT2_ROOT_INO);
    else
        r = check_write(copy,
                        disk_folder_write(copy->fs, EXT2_ROOT_INO, EXT2_ROOT_INO, &(FolderEntry){0}, 0));
    if (r < 0)
        return r;

    /* libext2fs would write its last cached blocks when it is closed, and ignore a failure. Turning the cache
     * off writes them now, without waiting for the host's disk as a flush would. */
    r = check_write(copy, io_channel_set_options(copy->fs->io, "cache=off"));
    if (r < 0)
        return r;
    if (!copy->is_volume)
        r = check_write(copy, disk_inventory_write(copy->fs, disk, &copy->inventory));
    if (r < 0)
        return r;
    return check_write(copy, ext2fs_flush2(copy->fs, EXT2_FLAG_FLUSH_NO_SYNC));
}

static int populate(int disk, const Copy *wanted) {
    Copy copy = *wanted;
    char path[32];

    snprintf(path, sizeof path, "/proc/self/fd/%d", disk);
    errcode_t code = ext2fs_open(path, EXT2_FLAG_RW | EXT2_FLAG_64BITS, 0, 0, unix_io_manager, &copy.fs);
    if (code)
        return check_write(&copy, code);

    int r = fill_disk(&copy, disk);
    deletions_done(&copy.inventory);
    tdestroy(copy.linked_files, free);
    ext2fs_free(copy.fs);
    return r;
}

int populate_disk(int disk, const char *label, uid_t uid, gid_t gid, Error *error) {
    return populate(disk, &(Copy){.label = label, .uid = uid, .gid = gid, .error = error});
}

int populate_volume(int disk, const char *label, Error *error) {
    Copy copy = {
        .label = label, .is_volume = true, .uid = VOLUME_USER_ID, .gid = VOLUME_USER_ID, .error = error};

    return populate(disk, &copy);
}
