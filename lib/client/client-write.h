/* Writes files into a guest as their content arrives, with no need to know their sizes.
 *
 *   client_write_begin()
 *   for each file: client_write_open(), client_write_data() any number of times, client_write_close()
 *   client_write_finish()
 *
 * A file is changed only once it has been closed. Links are followed, and a file that exists keeps its inode.
 * Failures are as client-paths.h describes, and may be those of an earlier file. The files before that one
 * stay written. */
#pragma once

#include "client-paths.h"

#define WRITTEN_FILES_MAX 1000

typedef struct FileWrite {
    Connection *connection;
    GuestQuery query;
    Link frames; /* It has no descriptor, and only encodes. */
    unsigned count;
} FileWrite;

/* All zeroes is none. A write that was not finished is given up. */
void client_write_done(FileWrite *write);
#define auto_write ON_EXIT(client_write_done)

typedef struct WrittenFile {
    const char *path; /* The folders above it are made. */
    const char *home; /* As in a FileTarget. */
    mode_t mode;      /* It may be FILE_MODE_DEFAULT. */
    /* An object of strings, or NULL. Each member becomes the extended attribute user.NAME. */
    const json_t *attributes;
    /* If this is set, a file that exists first loses the attributes whose NAME starts with it. */
    const char *cleared_prefix;
} WrittenFile;

/* `user` and `owner` are as in a FileTarget. */
int client_write_begin(Connection *connection, const char *user, const char *owner, FileWrite *ret,
                       Error *error);
int client_write_open(FileWrite *write, const WrittenFile *file, Error *error);
int client_write_data(FileWrite *write, const void *data, size_t size, Error *error);
int client_write_close(FileWrite *write, Error *error);
/* Gives an array with a FileEntry for each file. */
int client_write_finish(FileWrite *write, json_t **ret, Error *error);

/* Writes one file from memory, with the rights of the sandbox's user, and gives its FileEntry. */
int client_write_whole(Connection *connection, const char *path, const void *data, size_t size, json_t **ret,
                       Error *error);

/* Starts to unpack an extended tree stream, which the caller writes to the query, into the folder. Nothing is
 * changed there unless the whole stream arrives. */
int client_unpack_begin(Connection *connection, const FileTarget *folder, GuestQuery *ret, Error *error);
