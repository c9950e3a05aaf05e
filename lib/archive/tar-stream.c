#include "tar-stream.h"

#include <archive.h>
#include <archive_entry.h>

#include "format.h"

/* A header needs the size first, so a file of the kernel's, which has none, is held in memory. */
#define UNSIZED_MAX (16 * MIB)

struct TarStream {
    struct archive *tar;
    struct archive_entry *entry;
    Buffer *output;
    bool is_unsized;
    Buffer held;
};

void tar_stream_free(TarStream **stream) {
    TarStream *freed = TAKE(*stream);
    if (!freed)
        return;

    /* libarchive tries to fill an unfinished file up with zeroes, and to end the tar. This makes that fail.
     */
    freed->output = NULL;
    archive_write_free(freed->tar);
    archive_entry_free(freed->entry);
    buffer_done(&freed->held);
    free(freed);
}

static la_ssize_t append_output(struct archive *tar, void *userdata, const void *data, size_t size) {
    const TarStream *stream = userdata;

    if (!stream->output || buffer_append(stream->output, data, size) < 0)
        return -1;
    return (la_ssize_t)size;
}

static int check(const TarStream *stream, la_ssize_t result, Error *error) {
    if (result >= 0 || result == ARCHIVE_WARN)
        return 0;
    return error_set(error, EIO, "cannot write the archive: %s",
                     archive_error_string(stream->tar) ?: "no memory");
}

int tar_stream_new(Buffer *output, TarStream **ret, Error *error) {
    ON_EXIT(tar_stream_free) TarStream *stream = calloc(1, sizeof *stream);
    if (!stream)
        return error_oom(error);
    *stream = (TarStream){.tar = archive_write_new(), .entry = archive_entry_new(), .output = output};
    if (!stream->tar || !stream->entry)
        return error_oom(error);

    int r = archive_write_set_format_gnutar(stream->tar);
    if (r == ARCHIVE_OK)
        r = archive_write_set_bytes_per_block(stream->tar, 0);
    if (r == ARCHIVE_OK)
        r = archive_write_open(stream->tar, stream, NULL, append_output, NULL);
    r = check(stream, r, error);
    if (r < 0)
        return r;
    *ret = TAKE(stream);
    return 0;
}

static int write_header(TarStream *stream, uint64_t size, Error *error) {
    archive_entry_set_size(stream->entry, (la_int64_t)size);
    return check(stream, archive_write_header(stream->tar, stream->entry), error);
}

static int begin_entry(TarStream *stream, const TreeEvent *event, mode_t type, Error *error) {
    archive_entry_clear(stream->entry);
    archive_entry_copy_pathname(stream->entry, event->path);
    archive_entry_set_mtime(stream->entry, event->mtime, 0);
    /* Whoever unpacks the tar must be able to read the files, and to fill the folders. */
    archive_entry_set_mode(stream->entry, type | event->mode | (type == S_IFDIR ? 0700 : 0400));
    if (type == S_IFLNK)
        archive_entry_copy_symlink(stream->entry, event->data);

    stream->is_unsized = event->size == TREE_SIZE_UNKNOWN;
    return stream->is_unsized ? 0 : write_header(stream, event->size, error);
}

static int add_data(TarStream *stream, const TreeEvent *event, Error *error) {
    if (!stream->is_unsized)
        return check(stream, archive_write_data(stream->tar, event->data, event->size), error);
    if (event->size > UNSIZED_MAX - buffer_size(&stream->held))
        return error_set(error, EFBIG,
                         "%.600s has no size, and passes the limit of %s for such a file in a tar",
                         event->path, format_size(UNSIZED_MAX).text);
    if (buffer_append(&stream->held, event->data, event->size) < 0)
        return error_oom(error);
    return 0;
}

static int end_file(TarStream *stream, Error *error) {
    size_t size = buffer_size(&stream->held);

    if (!stream->is_unsized)
        return 0;
    int r = write_header(stream, size, error);
    if (r < 0)
        return r;
    r = check(stream, archive_write_data(stream->tar, buffer_data(&stream->held), size), error);
    buffer_done(&stream->held);
    return r;
}

int tar_stream_add(TarStream *stream, const TreeEvent *event, Error *error) {
    switch (event->type) {
    case TREE_EVENT_FOLDER:
        return begin_entry(stream, event, S_IFDIR, error);
    case TREE_EVENT_LINK:
        return begin_entry(stream, event, S_IFLNK, error);
    case TREE_EVENT_FILE:
        return begin_entry(stream, event, S_IFREG, error);
    case TREE_EVENT_DATA:
        return add_data(stream, event, error);
    case TREE_EVENT_FILE_END:
        return end_file(stream, error);
    case TREE_EVENT_END:
        return check(stream, archive_write_close(stream->tar), error);
    }
    return 0;
}
