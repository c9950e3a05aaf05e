/* What the questions about files share: their paths, and the record that describes one file. */
#pragma once

#include "child-query.h"

/* The extended attributes that the host can see and set are those with this prefix. */
#define USER_ATTRIBUTE_PREFIX "user."

/* Gives a path from the arguments as an absolute one, with no "." and no empty component. A relative
 * one starts at /workspace. With the argument "home", it starts at that user's home, as does "~". */
int file_path_argument(const Frame *arguments, const char *key, char ret[static PATH_MAX], Error *error);
/* Gives the folder that holds an absolute path, and returns the path's last component. */
const char *file_split_path(const char *path, char ret_folder[static PATH_MAX]);

/* Adds the fields of an entry. `st` is the result of lstat(). */
void file_entry_add(Fields *record, const char *path, const struct stat *st);
/* Answers with the entry of what is at this path now. */
int file_entry_answer(const char *path, Error *error);

/* Copies the extended attributes that this process may read and set. */
void file_copy_attributes(int from, int to);
/* With the argument "owner", this makes that user the owner of whatever the process creates from now on. */
int file_create_as_owner(const Frame *arguments, Error *error);
