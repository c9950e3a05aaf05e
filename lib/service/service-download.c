#include "service-download.h"

#include "tar-stream.h"

/* This much is read before the reply begins. */
#define HEAD_SIZE MIB

struct Download {
    Request *request;
    char *path;
    FileRead read;
    TarStream *tar; /* It is NULL for a single file. */
    Buffer pending;
    uint64_t size;
    bool has_ended;
};

void download_free(Download **download) {
    Download *freed = TAKE(*download);
    if (!freed)
        return;

    client_read_done(&freed->read);
    tar_stream_free(&freed->tar);
    buffer_done(&freed->pending);
    free(freed->path);
    free(freed);
}

static int take_event(Download *download, Error *error) {
    TreeEvent event;

    int r = client_read_next(&download->read, &event, error);
    if (r < 0)
        return r;
    download->has_ended = event.type == TREE_EVENT_END;
    if (download->tar) {
        r = tar_stream_add(download->tar, &event, error);
        return r == -EFBIG ? error_reason(error, r, "too_large") : r;
    }

    if (event.type == TREE_EVENT_FILE)
        download->size = event.size;
    if (event.type == TREE_EVENT_DATA && buffer_append(&download->pending, event.data, event.size) < 0)
        return error_oom(error);
    return 0;
}

static int fill_beyond(Download *download, size_t size, Error *error) {
    while (!download->has_ended && buffer_size(&download->pending) <= size) {
        int r = take_event(download, error);
        if (r < 0)
            return r;
    }
    /* A volume must be free by the time that the caller has the last byte. */
    return download->has_ended ? volume_access_close(download->request, error) : 0;
}

static int begin_reading(Request *request, const GuestPath *from, bool is_archive, const FileRange *range,
                         Download *download, Error *error) {
    Connection *connection = &request->target.connection;
    uint64_t limit = files_transfer_limit(request);
    FileTarget target = from->file;

    target.path = download->path;
    int r = files_connect(request, from->sandbox, error);
    if (r < 0)
        return r;
    if (!is_archive)
        return client_read_file(connection, &target, range, limit, &download->read, error);
    r = tar_stream_new(&download->pending, &download->tar, error);
    if (r < 0)
        return r;
    return client_read_folder(connection, &target, limit, &download->read, error);
}

static int download_new(Request *request, const GuestPath *from, bool is_archive, const FileRange *range,
                        Download **ret, Error *error) {
    ON_EXIT(download_free) Download *download = calloc(1, sizeof *download);
    if (!download)
        return error_oom(error);
    download->request = request;
    download->size = TREE_SIZE_UNKNOWN;
    download->path = strdup(from->file.path);
    if (!download->path)
        return error_oom(error);

    /* A tar can take much more memory than a file's head. */
    int r = is_archive ? request_begin_transfer(request, error) : 0;
    if (r < 0)
        return r;
    r = begin_reading(request, from, is_archive, range, download, error);
    if (r < 0)
        return r;
    r = fill_beyond(download, HEAD_SIZE, error);
    if (r < 0)
        return r;
    if (download->has_ended)
        download->size = buffer_size(&download->pending);
    else
        r = request_begin_transfer(request, error);
    if (r < 0)
        return r;
    *ret = TAKE(download);
    return 0;
}

int download_file(Request *request, const GuestPath *from, const FileRange *range, Download **ret,
                  Error *error) {
    return download_new(request, from, /* is_archive= */ false, range, ret, error);
}

int download_archive(Request *request, const GuestPath *from, Download **ret, Error *error) {
    return download_new(request, from, /* is_archive= */ true, NULL, ret, error);
}

uint64_t download_size(const Download *download) {
    return download->size;
}

ssize_t download_read(Download *download, void *out, size_t room, Error *error) {
    int r = fill_beyond(download, 1, error);
    if (r < 0)
        return r;

    size_t ready = buffer_size(&download->pending) - (download->has_ended ? 0 : 1);
    size_t size = MIN(room, ready);
    memcpy(out, buffer_data(&download->pending), size);
    buffer_consume(&download->pending, size);
    return (ssize_t)size;
}
