/* Converting tar files to tree streams. */
#include "tar.h"

#include <sys/mman.h>

#include "file.h"
#include "tar-limits.h"
#include "tar-reader.h"
#include "text.h"

typedef struct Conversion {
    TarReader *reader;
    TreeWriter *writer;
    TarUsage usage;
} Conversion;

/* An entry's path, split into names. */
typedef struct EntryPath {
    char text[PATH_MAX];
    const char *names[TREE_DEPTH_MAX + 1];
    unsigned count;
} EntryPath;

static int bad_archive(Error *error, const char *subject, const char *why) {
    error_set(error, EINVAL, "%.200s: %s", subject, why);
    return error_reason(error, EINVAL, "bad_request");
}

/* Takes the result of a function of tar-reader.h, and blames the caller if the tar is at fault. */
static int check_read(int result, Error *error) {
    if (result != -EBADMSG)
        return result;
    error_prefix(error, EINVAL, "the archive is not a whole tar, plain or gzipped");
    return error_reason(error, EINVAL, "bad_request");
}

static int open_reader(int fd, TarReader **ret, Error *error) {
    if (lseek(fd, 0, SEEK_SET) < 0 && errno != ESPIPE)
        return error_system(error, errno, "cannot read the archive");
    return check_read(tar_reader_new(fd, /* formats= */ 0, ret, error), error);
}

static int split_path(const char *path, EntryPath *ret, Error *error) {
    static const char not_relative[] = "not a relative path of under 4096 bytes";
    char *rest = ret->text;
    const char *name;

    ret->count = 0;
    if (!path)
        return bad_archive(error, "a name", not_relative);
    size_t length = strlen(path);
    if (path[0] == '/' || length >= sizeof ret->text)
        return bad_archive(error, path, not_relative);
    memcpy(ret->text, path, length + 1);

    while ((name = strsep(&rest, "/"))) {
        bool is_too_long = strlen(name) > NAME_MAX;
        if (is_too_long || str_equal(name, ".."))
            return bad_archive(error, path, "it has .. in it, or a name of over 255 bytes");
        if (!name[0] || str_equal(name, "."))
            continue;
        if (ret->count == TREE_DEPTH_MAX)
            return bad_archive(error, path, "it is nested deeper than the limit of 64");
        ret->names[ret->count++] = name;
    }
    return 0;
}

static bool is_open_folder(const TreeWriter *writer, unsigned depth, const char *name) {
    size_t length = strlen(name);

    if (writer->levels[depth].record.name_size != length)
        return false;
    return memcmp(writer->path + writer->levels[depth].name_at, name, length) == 0;
}

/* A tar may list its files in any order, and may leave out their folders. This leaves and enters folders
 * until the writer is inside the first `depth` names of the path. The innermost gets the attributes
 * `innermost`, if that is not NULL. Returns how many folders were entered. */
static unsigned change_folder(TreeWriter *writer, const EntryPath *path, unsigned depth,
                              const struct stat *innermost) {
    struct stat implied = {.st_mode = S_IFDIR | 0755, .st_mtime = time(NULL)};
    unsigned shared = 0;

    while (shared < MIN(depth, writer->depth) && is_open_folder(writer, shared, path->names[shared]))
        shared++;
    while (writer->depth > shared)
        tree_writer_leave(writer);
    for (unsigned i = shared; i < depth; i++) {
        bool has_attributes = innermost && i + 1 == depth;
        (void)tree_writer_enter(writer, path->names[i], has_attributes ? innermost : &implied);
    }
    return depth - shared;
}

static int pass_hole(Conversion *conversion, uint64_t size, Error *error) {
    int r = tar_count_hole(&conversion->usage, size, error);
    if (r < 0)
        return r;
    tree_writer_hole(conversion->writer, size);
    return 0;
}

static int pass_content(Conversion *conversion, uint64_t size, Error *error) {
    uint64_t passed = 0;

    while (conversion->writer->result >= 0) {
        TarPiece piece;

        int r = check_read(tar_reader_data(conversion->reader, &piece, error), error);
        if (r < 0)
            return r;
        if (r == 0)
            return pass_hole(conversion, size - passed, error);
        r = pass_hole(conversion, piece.offset - passed, error);
        if (r < 0)
            return r;
        r = tar_count_data(&conversion->usage, piece.size, error);
        if (r < 0)
            return r;
        tree_writer_data(conversion->writer, piece.data, piece.size);
        passed = piece.offset + piece.size;
    }
    return 0;
}

static int pass_regular_file(Conversion *conversion, const struct stat *st, const char *name, Error *error) {
    tree_writer_begin_file(conversion->writer, name, st);
    int r = pass_content(conversion, (uint64_t)st->st_size, error);
    if (r < 0)
        return r;
    tree_writer_end_file(conversion->writer, name, 0);
    return 0;
}

/* The unpacker checks that the target is an earlier entry of the stream. */
static int pass_hard_link(struct archive_entry *entry, const char *name, TreeWriter *writer, Error *error) {
    char target[PATH_MAX];
    EntryPath path;
    char *end = target;

    if (!writer->extended)
        return bad_archive(error, name, "it is a hard link, which cannot be made here");
    int r = split_path(archive_entry_hardlink(entry), &path, error);
    if (r < 0)
        return error_prefix(error, r, "the target of the hard link %s", name);
    if (path.count == 0)
        return bad_archive(error, name, "the hard link has no target");

    /* The names are no longer together than the path that they came from. */
    for (unsigned i = 0; i < path.count; i++) {
        if (i > 0)
            end = stpcpy(end, "/");
        end = stpcpy(end, path.names[i]);
    }
    tree_writer_hard_link(writer, name, target);
    return 0;
}

static int pass_symlink(struct archive_entry *entry, const char *name, TreeWriter *writer, Error *error) {
    const char *target = archive_entry_symlink(entry) ?: "";
    struct stat st = *archive_entry_stat(entry);
    size_t length = strlen(target);

    if (length == 0 || length >= PATH_MAX)
        return bad_archive(error, name, "the link's target is empty, or too long");
    st.st_size = (off_t)length;
    tree_writer_entry(writer, name, &st);
    tree_writer_data(writer, target, length);
    return 0;
}

static bool has_content(struct archive_entry *entry) {
    return archive_entry_filetype(entry) == AE_IFREG && !archive_entry_hardlink(entry);
}

/* Passes on any entry but a folder. */
static int pass_file(Conversion *conversion, struct archive_entry *entry, const char *name, Error *error) {
    const struct stat *st = archive_entry_stat(entry);

    if (has_content(entry))
        return pass_regular_file(conversion, st, name, error);
    if (archive_entry_hardlink(entry))
        return pass_hard_link(entry, name, conversion->writer, error);
    if (S_ISLNK(st->st_mode))
        return pass_symlink(entry, name, conversion->writer, error);
    tree_writer_entry(conversion->writer, name, st);
    return 0;
}

/* A tar need not list a folder before its contents, so each folder above the entry is asked about too. */
static bool is_skipped(const TreeWriter *writer, const EntryPath *path, bool is_folder) {
    char joined[PATH_MAX];
    char *end = joined;

    for (unsigned i = 0; writer->skips && i < path->count; i++) {
        end = stpcpy(stpcpy(end, i > 0 ? "/" : ""), path->names[i]);
        if (writer->skips(joined, is_folder || i + 1 < path->count, writer->skips_userdata))
            return true;
    }
    return false;
}

static int pass_entry(Conversion *conversion, struct archive_entry *entry, Error *error) {
    bool is_folder = archive_entry_filetype(entry) == AE_IFDIR;
    EntryPath path;

    int r = split_path(archive_entry_pathname(entry), &path, error);
    if (r < 0)
        return r;
    if (!is_folder && path.count == 0)
        return bad_archive(error, "the archive", "it has a file with no name");
    /* Data that is skipped counts too, because it still has to be decompressed. */
    bool is_left_out = is_skipped(conversion->writer, &path, is_folder);
    if (is_left_out || !has_content(entry)) {
        r = tar_count_data(&conversion->usage, (uint64_t)archive_entry_size(entry), error);
        if (r < 0)
            return r;
    }

    /* Folders that the tar only implies count as entries too. */
    uint64_t position = tar_reader_position(conversion->reader);
    if (is_left_out)
        return tar_count_entries(&conversion->usage, 1, position, error);
    if (is_folder) {
        unsigned entered = change_folder(conversion->writer, &path, path.count, archive_entry_stat(entry));
        return tar_count_entries(&conversion->usage, MAX(entered, 1), position, error);
    }
    unsigned implied = change_folder(conversion->writer, &path, path.count - 1, NULL);
    r = tar_count_entries(&conversion->usage, implied + 1, position, error);
    if (r < 0)
        return r;
    return pass_file(conversion, entry, path.names[path.count - 1], error);
}

/* Returns how much of `size_max` the tar has used. The stream gets its end only if the tar is whole. */
static int64_t convert(int fd, uint64_t size_max, TreeWriter *writer, Error *error) {
    ON_EXIT(tar_reader_free) TarReader *reader = NULL;

    int r = open_reader(fd, &reader, error);
    if (r < 0)
        return r;
    Conversion conversion = {
        .reader = reader,
        .writer = writer,
        .usage = {.size_max = size_max, .keeps_holes = writer->extended},
    };
    while (writer->result >= 0) {
        struct archive_entry *entry;
        r = check_read(tar_reader_next(reader, &entry, error), error);
        if (r < 0)
            return r;
        if (r == 0)
            break;
        r = pass_entry(&conversion, entry, error);
        if (r < 0)
            return r;
    }
    while (writer->depth > 0)
        tree_writer_leave(writer);
    r = tree_writer_finish(writer);
    if (r < 0)
        return r;
    return (int64_t)conversion.usage.data_bytes;
}

int tar_to_tree(int fd, uint64_t size_max, TreeWriter *writer, Error *error) {
    int64_t used = convert(fd, size_max, writer, error);
    if (used < 0)
        return (int)used;
    return 0;
}

typedef struct Unpacking {
    TreeUnpacker *unpacker;
    Error *error;
} Unpacking;

static int feed_unpacker(const void *data, size_t size, void *userdata) {
    Unpacking *unpacking = userdata;

    return tree_unpacker_feed(unpacking->unpacker, data, size, unpacking->error);
}

/* `ret_report` may be NULL. */
static int64_t unpack(int fd, int folder, const TreeRules *rules, TreeReport *ret_report, Error *error) {
    ON_EXIT(tree_unpacker_free) TreeUnpacker *unpacker = NULL;

    /* The conversion applies the limit on the size, because the unpacker would count holes in full. */
    TreeRules unpacker_rules = *rules;
    unpacker_rules.size_max = UINT64_MAX;
    int r = tree_unpacker_new(folder, &unpacker_rules, &unpacker);
    if (r < 0)
        return error_system(error, r, "cannot unpack the files");

    Unpacking unpacking = {.unpacker = unpacker, .error = error};
    auto_free TreeWriter *writer = calloc(1, sizeof *writer);
    if (!writer)
        return error_oom(error);
    writer->sink = feed_unpacker;
    writer->userdata = &unpacking;
    writer->extended = rules->any_links;

    int64_t used = convert(fd, rules->size_max, writer, error);
    if (used < 0)
        return used;
    r = tree_unpacker_finish(unpacker, error);
    if (r < 0 && tree_unpacker_report(unpacker)->first_failed_errno == ENOSPC)
        return -ENOSPC;
    if (r < 0)
        return r;
    if (ret_report)
        *ret_report = writer->report;
    return used;
}

int64_t tar_unpack(int fd, int folder, const TreeRules *rules, Error *error) {
    if (folder < 0)
        return tar_check(fd, rules->size_max, NULL, error);
    return unpack(fd, folder, rules, NULL, error);
}

int64_t tar_check(int fd, uint64_t size_max, TreeReport *ret_report, Error *error) {
    return unpack(fd, -1, &(TreeRules){.size_max = size_max, .any_links = true}, ret_report, error);
}

static int copy_content(TarReader *reader, uint64_t size, int to, Error *error) {
    if (ftruncate(to, (off_t)size) < 0)
        return error_system(error, errno, "cannot copy the file out of the archive");
    for (;;) {
        TarPiece piece;

        int r = tar_reader_data(reader, &piece, error);
        if (r <= 0)
            return r;
        r = pwrite_all(to, piece.data, piece.size, piece.offset);
        if (r < 0)
            return error_system(error, r, "cannot copy the file out of the archive");
    }
}

static const char *without_dot(const char *path) {
    return text_after(path, "./") ?: path;
}

static int extract(int fd, const char *path, int to, int if_not_regular, Error *error) {
    ON_EXIT(tar_reader_free) TarReader *reader = NULL;
    bool found = false;
    int absence = -ENOENT;

    int r = open_reader(fd, &reader, error);
    if (r < 0)
        return r;
    for (;;) {
        struct archive_entry *entry;
        r = tar_reader_next(reader, &entry, error);
        if (r < 0)
            return r;
        if (r == 0)
            return found ? 0 : absence;
        if (found || !str_equal(without_dot(archive_entry_pathname(entry) ?: ""), without_dot(path)))
            continue;
        if (!has_content(entry)) {
            absence = if_not_regular;
            continue;
        }
        r = copy_content(reader, (uint64_t)archive_entry_size(entry), to, error);
        if (r < 0)
            return r;
        found = true;
    }
}

int tar_extract(int fd, const char *path, int to, Error *error) {
    return extract(fd, path, to, -ENOENT, error);
}

int tar_extract_strictly(int fd, const char *path, int to, Error *error) {
    return extract(fd, path, to, -EBADFD, error);
}

int tar_in_memory(const void *bytes, size_t size, Error *error) {
    auto_close int fd = memfd_create("tar", MFD_CLOEXEC);
    if (fd < 0)
        return error_system(error, errno, "cannot hold the files in memory");
    int r = write_all(fd, bytes, size);
    if (r < 0)
        return error_system(error, r, "cannot hold the files in memory");
    return take_fd(&fd);
}

int tar_to_memory(int fd, Buffer *bytes, Error *error) {
    off_t size = lseek(fd, 0, SEEK_END);
    if (size < 0)
        return error_system(error, errno, "cannot read the archive back");
    if (buffer_reserve(bytes, (size_t)size + 1) < 0)
        return error_oom(error);
    if (pread(fd, bytes->memory + bytes->end, (size_t)size, 0) != size)
        return error_set(error, EIO, "cannot read the archive back");
    bytes->end += (size_t)size;
    return 0;
}
