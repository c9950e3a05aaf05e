/* Converting tar files to tree streams.
 *
 * A tar is never extracted by libarchive. It is turned into a tree stream first, so that the tree unpacker is
 * the only place where names from outside meet a file system. */
#pragma once

#include "buffer.h"
#include "tar-writer.h"
#include "tree.h"

/* Each of these four reads a plain or gzipped tar from the start of `fd` to its end, and fails unless the tar
 * is whole. tar-limits.h says what counts towards `size_max`. */

/* Writes the tar's files as a complete tree stream. Hard links and holes need an extended stream. `fd` may
 * be a pipe. */
int tar_to_tree(int fd, uint64_t size_max, TreeWriter *writer, Error *error);
/* Checks that the tar could be unpacked in a guest, and writes nothing. Returns how much of `size_max` it
 * uses. `ret_report` may be NULL. */
int64_t tar_check(int fd, uint64_t size_max, TreeReport *ret_report, Error *error);
/* Unpacks the tar into a folder, or runs tar_check() if `folder` is -1. It keeps hard links and holes only
 * with rules->any_links. Returns as tar_check() does, or -ENOSPC if the first file that failed did not fit on
 * the disk. */
int64_t tar_unpack(int fd, int folder, const TreeRules *rules, Error *error);
/* Copies one regular file to the empty file `to`. If the tar has no such file, returns -ENOENT and leaves the
 * error alone. */
int tar_extract(int fd, const char *path, int to, Error *error);
/* The same, but it returns -EBADFD if that name is a link or a folder. */
int tar_extract_strictly(int fd, const char *path, int to, Error *error);

/* Returns a descriptor of a file in memory that holds a copy of the bytes. */
int tar_in_memory(const void *bytes, size_t size, Error *error);
/* Appends the whole content of a file to the buffer. */
int tar_to_memory(int fd, Buffer *bytes, Error *error);
