/* Reads a guest's tree stream as a series of events, for a caller that passes the files on and stores none.
 *
 * Whoever gets the events may unpack them without any care. So the paths stay inside the tree, no path comes
 * twice, and a link that leads outside is left out, as are devices, FIFOs and sockets. */
#pragma once

#include "buffer.h"
#include "tree-format.h"

#define TREE_SIZE_UNKNOWN UINT64_MAX

typedef enum TreeEventType {
    TREE_EVENT_FOLDER,
    TREE_EVENT_LINK,
    TREE_EVENT_FILE, /* DATA events of `size` bytes in all follow, and then FILE_END. */
    TREE_EVENT_DATA,
    TREE_EVENT_FILE_END,
    TREE_EVENT_END,
} TreeEventType;

/* The pointers are valid until the reader's next call, or until its input changes. */
typedef struct TreeEvent {
    TreeEventType type;
    const char *path; /* From the top of the stream. */
    mode_t mode;      /* Only the permission bits. */
    int64_t mtime;
    uint64_t size;    /* Of a file, for which it may be TREE_SIZE_UNKNOWN, or of `data`. */
    const void *data; /* For a link, its target as a string. */
} TreeEvent;

typedef struct TreeReader TreeReader;

/* `size_max` limits the files together, with their holes. */
int tree_reader_new(uint64_t size_max, TreeReader **ret);
void tree_reader_free(TreeReader **reader);

/* Consumes from `input`. Returns 1 with an event, or 0 if more input is needed. Returns -EPROTO for a
 * malformed stream, -EFBIG above a limit, and -EIO if the sender could not read an entry. */
int tree_reader_next(TreeReader *reader, Buffer *input, TreeEvent *ret, Error *error);
/* After -EIO, the positive errno that the sender gave. */
int tree_reader_senders_errno(const TreeReader *reader);
