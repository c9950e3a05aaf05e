/* Encodes the records of a tree stream, and passes them to a sink in blocks. */
#include "tree-writer.h"

#include <sys/sendfile.h>

#include "file.h"
#include "link.h"

/* A DATA record that cannot be completed is filled up with zeroes, so none is longer than this. */
#define PIECE_SIZE_MAX MIB
/* sendfile() leaves references to a file's pages in a pipe, where they can still change. So this much at the
 * end of a range is copied. It is more than the agent's pipe and writer->pending hold together, and so pushes
 * those references out. */
#define COPIED_TAIL_SIZE (LINK_WIDE_WINDOW + 128 * KIB)

int tree_sink_fd(const void *data, size_t size, void *userdata) {
    const int *fd = userdata;

    return write_all(*fd, data, size);
}

static void flush(TreeWriter *writer) {
    if (writer->result >= 0 && writer->pending_size > 0)
        writer->result = writer->sink(writer->pending, writer->pending_size, writer->userdata);
    writer->pending_size = 0;
}

/* Returns how many of the `wanted` bytes fit at the end of writer->pending, which is flushed if it is full.
 */
static size_t make_room(TreeWriter *writer, uint64_t wanted) {
    if (writer->pending_size == sizeof writer->pending)
        flush(writer);
    return MIN(wanted, sizeof writer->pending - writer->pending_size);
}

static void write_bytes(TreeWriter *writer, const void *data, size_t size) {
    const uint8_t *next = data;

    if (writer->budget.is_surveying)
        return;
    while (size > 0) {
        size_t part = make_room(writer, size);

        memcpy(writer->pending + writer->pending_size, next, part);
        writer->pending_size += part;
        next += part;
        size -= part;
    }
}

static void write_zeroes(TreeWriter *writer, uint64_t size) {
    while (size > 0 && writer->result >= 0) {
        size_t part = make_room(writer, size);

        memset(writer->pending + writer->pending_size, 0, part);
        writer->pending_size += part;
        size -= part;
    }
}

static TreeRecord make_record(TreeType type, const char *name, const struct stat *st) {
    return (TreeRecord){
        .type = type,
        .name_size = (uint32_t)strlen(name),
        .mode = st->st_mode & 0777,
        .mtime_nanoseconds = (uint32_t)st->st_mtim.tv_nsec % 1000000000,
        .mtime_seconds = st->st_mtim.tv_sec,
    };
}

static void write_record(TreeWriter *writer, const TreeRecord *record, const char *name) {
    write_bytes(writer, record, sizeof *record);
    write_bytes(writer, name, record->name_size);
}

/* The record of an unchanged directory is held back until something inside it has to be written. */
static void write_parents(TreeWriter *writer) {
    while (writer->depth_written < writer->depth) {
        const TreeWriterLevel *level = &writer->levels[writer->depth_written];

        write_record(writer, &level->record, writer->path + level->name_at);
        writer->depth_written++;
    }
}

/* Makes writer->path the path of `name` in the current directory, and returns where the name starts in it. */
static size_t set_path(TreeWriter *writer, const char *name) {
    size_t at = 0;

    if (writer->depth > 0) {
        const TreeWriterLevel *parent = &writer->levels[writer->depth - 1];

        at = parent->name_at + parent->record.name_size;
        writer->path[at++] = '/';
    }
    snprintf(writer->path + at, NAME_MAX + 1, "%s", name);
    return at;
}

const char *tree_writer_path(TreeWriter *writer, const char *name) {
    set_path(writer, name);
    return writer->path;
}

static bool has_stamp(const struct stat *st, const char *path) {
    struct timespec stamp = tree_stamp(path);

    return stamp.tv_sec == st->st_ctim.tv_sec && stamp.tv_nsec == st->st_ctim.tv_nsec;
}

bool tree_writer_wants(TreeWriter *writer, const char *name, const struct stat *st) {
    char path[PATH_MAX + TREE_PATH_MAX];

    if (writer->skips_whiteouts && S_ISCHR(st->st_mode) && st->st_rdev == 0)
        return false;
    if (writer->chooses)
        return writer->chooses(tree_writer_path(writer, name), st);
    if (!writer->changed_only)
        return true;

    /* This stamp says nothing about the path, so only the folder can show that the name has not moved. The
     * top of the workspace cannot move. */
    if (has_stamp(st, TREE_STAMP_HARD_LINKED))
        return writer->depth > 0 ? !writer->levels[writer->depth - 1].is_unchanged
                                 : writer->stamped_top != NULL;
    if (!writer->stamped_top)
        return !has_stamp(st, tree_writer_path(writer, name));
    snprintf(path, sizeof path, "%s/%s", writer->stamped_top, tree_writer_path(writer, name));
    return !has_stamp(st, path);
}

static void write_entry(TreeWriter *writer, TreeType type, const char *name, const struct stat *st,
                        uint32_t flags) {
    TreeRecord record = make_record(type, name, st);

    if (type != TREE_SPECIAL)
        record.size = (uint64_t)st->st_size;
    if (writer->extended)
        record.mode |= flags;
    write_parents(writer);
    write_record(writer, &record, name);
}

/* The limit on size */

void tree_writer_begin_survey(TreeWriter *writer, uint64_t size_max) {
    assert(writer->extended);
    writer->budget = (TreeBudget){.is_limited = true, .is_surveying = true, .left = size_max};
}

void tree_writer_end_survey(TreeWriter *writer) {
    writer->budget.is_surveying = false;
}

static unsigned size_class(uint64_t size) {
    return size == 0 ? 0 : 64 - (unsigned)__builtin_clzll(size);
}

static bool take_from_budget(TreeBudget *budget, uint64_t size) {
    unsigned class = size_class(size);
    uint64_t available = budget->left;

    budget->reserved[class] -= MIN(budget->reserved[class], size);
    for (unsigned smaller = 0; smaller < class; smaller++)
        available -= MIN(available, budget->reserved[smaller]);
    if (size > available)
        return false;
    budget->left -= size;
    return true;
}

bool tree_writer_admits(TreeWriter *writer, const char *name, const struct stat *st) {
    TreeBudget *budget = &writer->budget;
    uint64_t size = S_ISREG(st->st_mode) ? (uint64_t)st->st_size : 0;

    if (budget->is_surveying) {
        uint64_t *reserved = &budget->reserved[size_class(size)];

        *reserved += MIN(size, UINT64_MAX - *reserved);
        return false;
    }
    if (!budget->is_limited || take_from_budget(budget, size))
        return true;
    write_entry(writer, TREE_TOO_LARGE, name, st, 0);
    return false;
}

/* Entries */

static void start_file(TreeWriter *writer, TreeType type, const char *name, const struct stat *st,
                       uint32_t flags) {
    write_entry(writer, type, name, st, writer->file_flags | flags);
    writer->in_pieces = type == TREE_BEGIN_FILE;
    writer->is_unsized = flags & TREE_UNSIZED;
    writer->file_left = (uint64_t)st->st_size;
    writer->report.files++;
    writer->report.bytes += (uint64_t)st->st_size;
}

void tree_writer_entry(TreeWriter *writer, const char *name, const struct stat *st) {
    if (S_ISREG(st->st_mode))
        start_file(writer, TREE_FILE, name, st, 0);
    else if (S_ISLNK(st->st_mode)) {
        write_entry(writer, TREE_SYMLINK, name, st, 0);
        writer->file_left = (uint64_t)st->st_size;
        writer->report.files++;
    } else {
        write_entry(writer, TREE_SPECIAL, name, st, 0);
        tree_report_skipped(&writer->report, "", name, "a device, FIFO or socket");
    }
}

void tree_writer_hard_link(TreeWriter *writer, const char *name, const char *target) {
    size_t length = strlen(target);

    if (!writer->extended && writer->result >= 0)
        writer->result = -EOPNOTSUPP;
    write_entry(writer, TREE_HARD_LINK, name, &(struct stat){.st_size = (off_t)length}, 0);
    write_bytes(writer, target, length);
    writer->report.files++;
    writer->report.hard_links++;
}

void tree_writer_begin_file(TreeWriter *writer, const char *name, const struct stat *st) {
    start_file(writer, writer->extended ? TREE_BEGIN_FILE : TREE_FILE, name, st, 0);
}

void tree_writer_begin_unsized_file(TreeWriter *writer, const char *name, const struct stat *st) {
    struct stat unsized = *st;

    assert(writer->extended);
    unsized.st_size = 0;
    start_file(writer, TREE_BEGIN_FILE, name, &unsized, TREE_UNSIZED);
}

/* Accounts for the next bytes of a file, and writes their record if they need one. */
static void start_piece(TreeWriter *writer, TreeType type, uint64_t size) {
    writer->file_left -= MIN(writer->file_left, size);
    if (writer->is_unsized)
        writer->report.bytes += size;
    if (writer->in_pieces && size > 0)
        write_record(writer, &(TreeRecord){.type = type, .size = size}, "");
}

void tree_writer_data(TreeWriter *writer, const void *data, size_t size) {
    start_piece(writer, TREE_DATA, size);
    write_bytes(writer, data, size);
}

void tree_writer_hole(TreeWriter *writer, uint64_t size) {
    start_piece(writer, TREE_HOLE, size);
    if (!writer->in_pieces)
        write_zeroes(writer, size);
}

/* Passes data to a descriptor sink with sendfile(), which saves a copy. Returns how many bytes went that way.
 * A failure counts as none, because it shows again in the plain read and write that follow. */
static size_t send_directly(TreeWriter *writer, int fd, off_t offset, uint64_t size) {
    if (writer->sink != tree_sink_fd)
        return 0;

    flush(writer);
    if (writer->result < 0)
        return 0;

    const int *sink_fd = writer->userdata;
    ssize_t n = sendfile(*sink_fd, fd, &offset, size);
    return n < 0 ? 0 : (size_t)n;
}

/* Writes between 1 and `size` bytes of a file, and returns how many. Returns -ENODATA at the file's end. */
static ssize_t write_some(TreeWriter *writer, int fd, off_t offset, uint64_t size, bool directly) {
    size_t sent = directly ? send_directly(writer, fd, offset, size) : 0;
    if (sent > 0)
        return (ssize_t)sent;

    size_t room = make_room(writer, size);
    ssize_t n = TEMP_FAILURE_RETRY(pread(fd, writer->pending + writer->pending_size, room, offset));
    if (n < 0)
        return -errno;
    if (n == 0)
        return -ENODATA;
    writer->pending_size += (size_t)n;
    return n;
}

static int write_piece(TreeWriter *writer, int fd, off_t offset, uint64_t size, bool directly) {
    start_piece(writer, TREE_DATA, size);
    while (size > 0 && writer->result >= 0) {
        ssize_t n = write_some(writer, fd, offset, size, directly);
        if (n < 0) {
            write_zeroes(writer, size);
            return (int)n;
        }
        offset += n;
        size -= (uint64_t)n;
    }
    return 0;
}

int tree_writer_data_from(TreeWriter *writer, int fd, uint64_t offset, uint64_t size) {
    while (size > 0 && writer->result >= 0) {
        bool directly = size > COPIED_TAIL_SIZE;
        uint64_t piece_size = directly ? MIN(size - COPIED_TAIL_SIZE, PIECE_SIZE_MAX) : size;

        int r = write_piece(writer, fd, (off_t)offset, piece_size, directly);
        if (r < 0)
            return r;
        offset += piece_size;
        size -= piece_size;
    }
    return 0;
}

void tree_writer_end_file(TreeWriter *writer, const char *name, int code) {
    if (writer->in_pieces)
        write_record(writer, &(TreeRecord){.type = TREE_END_FILE, .size = (uint64_t)abs(code)}, "");
    else if (code != 0) {
        /* The record has announced a size, so that many bytes have to come before the next record. */
        write_zeroes(writer, writer->file_left);
        tree_writer_unreadable(writer, name, code);
    }
    writer->in_pieces = false;
    writer->is_unsized = false;
}

void tree_writer_unreadable(TreeWriter *writer, const char *name, int code) {
    TreeRecord record = {
        .type = TREE_UNREADABLE,
        .name_size = (uint32_t)strlen(name),
        .size = (uint64_t)abs(code),
    };

    write_parents(writer);
    write_record(writer, &record, name);
}

bool tree_writer_enter(TreeWriter *writer, const char *name, const struct stat *st) {
    if (writer->depth == TREE_DEPTH_MAX) {
        tree_writer_unreadable(writer, name, ELOOP);
        return false;
    }

    bool wanted = tree_writer_wants(writer, name, st);
    TreeWriterLevel *level = &writer->levels[writer->depth];
    level->name_at = set_path(writer, name);
    level->record = make_record(TREE_DIRECTORY, name, st);
    level->is_unchanged = !wanted;
    writer->depth++;
    if (wanted)
        write_parents(writer);
    return true;
}

void tree_writer_leave(TreeWriter *writer) {
    /* A directory whose record was never written gets no LEAVE either. */
    if (writer->depth_written == writer->depth) {
        write_record(writer, &(TreeRecord){.type = TREE_LEAVE}, "");
        writer->depth_written--;
    }
    writer->depth--;
}

int tree_writer_finish(TreeWriter *writer) {
    write_record(writer, &(TreeRecord){.type = TREE_END}, "");
    flush(writer);
    return writer->result;
}
