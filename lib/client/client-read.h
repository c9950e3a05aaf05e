/* Reads a file or a folder out of a guest as it arrives, and stores nothing. Failures are as client-paths.h
 * describes. A file or a folder beyond `size_max` gives the reason too_large. */
#pragma once

#include "client-paths.h"
#include "tree-reader.h"

typedef struct FileRead {
    Connection *connection;
    GuestQuery query;
    TreeReader *reader;
    const char *path;
    bool is_folder;
    bool has_file;
    bool lacks_proc; /* The agent of release 0.1.0 sends the files of /proc as empty. */
} FileRead;

/* All zeroes is none. A read that has not come to its end is given up. */
void client_read_done(FileRead *read);
#define auto_read ON_EXIT(client_read_done)

typedef struct FileRange {
    int64_t offset;  /* A negative one counts back from the end. */
    uint64_t length; /* UINT64_MAX reads to the end. */
} FileRange;

/* As the `size_max` of a file: the limit of `sbxctl cp`, which follows from the size of the guest's disks. */
#define READ_SIZE_OF_DISKS 0

/* `range` may be NULL. The target's path must outlive the read. */
int client_read_file(Connection *connection, const FileTarget *target, const FileRange *range,
                     uint64_t size_max, FileRead *ret, Error *error);
int client_read_folder(Connection *connection, const FileTarget *target, uint64_t size_max, FileRead *ret,
                       Error *error);

/* Waits for the next event. A file gives FILE, DATA..., FILE_END and END. Until END has come, what has been
 * read may be wrong: the guest checks only after a file's last byte that the file did not change meanwhile.
 */
int client_read_next(FileRead *read, TreeEvent *ret, Error *error);
