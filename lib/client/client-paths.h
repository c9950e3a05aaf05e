/* Operations on the names in a guest's file system. They need no program in the image.
 *
 * The results are objects of sdk/openapi.yaml. A failure in the guest returns -EIO, with a reason for its
 * errno, such as no_file or permission_denied, and with that errno in connection->guest_errno. */
#pragma once

#include "client-query.h"

typedef struct FileTarget {
    const char *path; /* Any bytes. A relative path starts at /workspace. */
    const char *user; /* The guest's user whose rights apply, or NULL for the sandbox's own. */
    /* If `user` is root, this may name the user who gets the files and the folders that are made or written.
     */
    const char *owner;
    /* If this names a user, a relative path starts at that user's home, and "~" stands for it. */
    const char *home;
} FileTarget;

/* As a mode: a file that exists keeps its own, a new one gets 0644, and a new folder 0755. */
#define FILE_MODE_DEFAULT ((mode_t)-1)

/* Gives a FileEntry. A link at the end of the path is not followed. */
int client_stat(Connection *connection, const FileTarget *target, json_t **ret, Error *error);

#define LIST_PAGE_MAX 1000

typedef struct ListOptions {
    unsigned depth;     /* 1 gives only the folder's own entries. */
    unsigned limit;     /* From 1 to LIST_PAGE_MAX. */
    const char *cursor; /* That of the previous page, or NULL. */
} ListOptions;

/* Gives one page, as a FileList. */
int client_list_files(Connection *connection, const FileTarget *target, const ListOptions *options,
                      json_t **ret, Error *error);

/* These two make the folders above too, and give the new FileEntry. With `exclusive`, nothing may be there.
 */
int client_make_dir(Connection *connection, const FileTarget *target, mode_t mode, bool exclusive,
                    json_t **ret, Error *error);
int client_move(Connection *connection, const FileTarget *from, const char *to, bool exclusive, json_t **ret,
                Error *error);

typedef struct RemoveOptions {
    bool recursive;
    bool missing_ok;
} RemoveOptions;

/* Gives a RemoveReport. */
int client_remove(Connection *connection, const FileTarget *target, const RemoveOptions *options,
                  json_t **ret, Error *error);

/* The rest is for the other operations on files in lib/client. */

Question file_question(const char *name, const FileTarget *target);
/* Takes the result of a query. After a failure in the guest, this gives the error the reason for its errno.
 */
int file_explain(const Connection *connection, int result, Error *error);
/* Gives the FileEntry in a record, or fails as for a malformed answer. */
int file_entry_parse(const Frame *record, json_t **ret, Error *error);
/* Asks a question whose answer is one entry. */
int file_ask_for_entry(Connection *connection, Question *question, json_t **ret, Error *error);
