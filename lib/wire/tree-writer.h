/* Writes a tree stream entry by entry. The entries may come from a file system, a disk image or an archive.
 */
#pragma once

#include "tree-format.h"

/* Takes the next bytes of the stream, 64K at most. Returns a negative errno on failure. */
typedef int (*TreeSink)(const void *data, size_t size, void *userdata);

/* A directory that the writer has entered. */
typedef struct TreeWriterLevel {
    TreeRecord record;
    size_t name_at;    /* Where its name starts in TreeWriter.path. */
    bool is_unchanged; /* It still has its tree_stamp(). */
} TreeWriterLevel;

/* Keeps the files within the receiver's limit. A file's class is the number of bits in its size. */
typedef struct TreeBudget {
    bool is_limited, is_surveying;
    uint64_t left;
    uint64_t reserved[64 + 1]; /* For each class, the bytes of the surveyed files that are yet to come. */
} TreeBudget;

typedef struct TreeWriter {
    /* The caller sets these, and zeroes the rest. */
    TreeSink sink;
    void *userdata;
    bool changed_only;   /* Leave out the entries that still have their tree_stamp(). */
    bool extended;       /* The receiver takes an extended stream. The next two have no effect otherwise. */
    bool hard_links;     /* tree_pack() may send a file's further names as hard links, and not as copies. */
    uint32_t file_flags; /* TREE_IN_PLACE and TREE_KEEP_MODE, for each regular file. */
    /* If this is set, it says which entries have changed, in place of their stamps. */
    bool (*chooses)(const char *path, const struct stat *st);
    /* For a stream that starts below the top of a workspace, the path of that folder, as stamps have it. */
    const char *stamped_top;
    bool skips_whiteouts; /* The entries come from an overlay's upper layer, which marks deletions so. */
    /* If this is set, tree_pack() leaves out each entry for which it returns true, with all that is in it. */
    bool (*skips)(const char *path, bool is_folder, const void *userdata);
    const void *skips_userdata;

    /* The caller may read these. */
    int result; /* The sink's first failure, after which nothing more is written. */
    TreeReport report;

    TreeBudget budget;
    bool in_pieces; /* A BEGIN_FILE record has been written, and its END_FILE has not. */
    bool is_unsized;
    uint64_t file_left; /* How much of its announced size the current file still lacks. */

    unsigned depth;         /* How many directories have been entered. */
    unsigned depth_written; /* How many of those have had their records written. */
    TreeWriterLevel levels[TREE_DEPTH_MAX];
    char path[TREE_PATH_MAX];
    size_t pending_size;
    uint8_t pending[64 * KIB];
} TreeWriter;

/* A sink that writes to a blocking descriptor. `userdata` points to the descriptor. */
int tree_sink_fd(const void *data, size_t size, void *userdata);

/* Whether an entry of the current directory belongs in the stream, given `changed_only`. */
bool tree_writer_wants(TreeWriter *writer, const char *name, const struct stat *st);
/* The path of that entry from the top of the stream. It is valid until the writer's next call. */
const char *tree_writer_path(TreeWriter *writer, const char *name);

/* These two limit the size of an extended stream's files. Between them, the caller walks the whole tree, and
 * nothing is written. Knowing what is to come, the writer can then leave out the largest files, and not those
 * that happen to come last. */
void tree_writer_begin_survey(TreeWriter *writer, uint64_t size_max);
void tree_writer_end_survey(TreeWriter *writer);
/* Whether a wanted entry fits in that limit. If it does not, this names it in the stream. */
bool tree_writer_admits(TreeWriter *writer, const char *name, const struct stat *st);

/* Writes the record for anything but a directory. For a file or a link, st_size bytes of data must follow. */
void tree_writer_entry(TreeWriter *writer, const char *name, const struct stat *st);
void tree_writer_data(TreeWriter *writer, const void *data, size_t size);
/* Gives a further name to an earlier file or link. This fails the stream unless it is extended. */
void tree_writer_hard_link(TreeWriter *writer, const char *name, const char *target);

/* Starts a regular file that may have holes, or may fail half way. Data and holes of st_size bytes follow. */
void tree_writer_begin_file(TreeWriter *writer, const char *name, const struct stat *st);
/* Starts a file of which any amount of data follows. The stream must be extended. */
void tree_writer_begin_unsized_file(TreeWriter *writer, const char *name, const struct stat *st);
void tree_writer_hole(TreeWriter *writer, uint64_t size);
/* Writes a range of an open file as data. Returns -ENODATA if the file ends first, or why a read failed. */
int tree_writer_data_from(TreeWriter *writer, int fd, uint64_t offset, uint64_t size);
/* `code` is 0, or an errno of either sign that says why the file is incomplete. The receiver of an extended
 * stream then drops the file. After tree_writer_entry(), or in any other stream, the rest is zeroes. */
void tree_writer_end_file(TreeWriter *writer, const char *name, int code);

/* Tells the receiver that an entry could not be read. `code` is an errno of either sign. */
void tree_writer_unreadable(TreeWriter *writer, const char *name, int code);

/* Returns false if the directory lies too deep. The caller then skips it, and must not leave it. */
bool tree_writer_enter(TreeWriter *writer, const char *name, const struct stat *st);
void tree_writer_leave(TreeWriter *writer);

/* Ends the stream, and returns the sink's first failure, if any. */
int tree_writer_finish(TreeWriter *writer);
