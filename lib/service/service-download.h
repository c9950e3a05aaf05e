/* Streams a file, or a folder as a tar, out of one of the caller's sandboxes. APIMaxTransfer= limits its
 * size. Failures have the reasons of client-paths.h. */
#pragma once

#include "client-read.h"
#include "service-files.h"

typedef struct Download Download;

/* These read the start of the content already, so a small download fails here or not at all. `range` may be
 * NULL. The request must outlive the download. */
int download_file(Request *request, const GuestPath *from, const FileRange *range, Download **ret,
                  Error *error);
int download_archive(Request *request, const GuestPath *from, Download **ret, Error *error);
void download_free(Download **download);

/* Returns TREE_SIZE_UNKNOWN if the size is not known yet. */
uint64_t download_size(const Download *download);
/* Waits for the next bytes, and returns their count, or 0 at the end. The last byte is given only once the
 * whole download is known to be right, so a front that has announced the size need only stop after a failure.
 */
ssize_t download_read(Download *download, void *out, size_t room, Error *error);
