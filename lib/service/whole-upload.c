#include "whole-upload.h"

#include <libgen.h>

#include "client-feature.h"
#include "client-files.h"
#include "spool.h"
#include "tar.h"

#define NEW_FILE_MODE 0644

/* The request must be connected to the sandbox. */
static int upload(Request *request, const GuestPath *folder, TreeProducer produce, void *userdata,
                  json_t **ret, Error *error) {
    int r = client_send_tree(&request->target.connection, folder->file.path, folder->file.user, produce,
                             userdata, ret, error);
    /* request_conclude() explains the first two. */
    if (r == -ESHUTDOWN || r == -EINTR)
        return r;
    if (r < 0)
        return error_reason(error, r, r == -EFBIG ? "too_large" : "copy_failed");
    return 0;
}

typedef struct FileUpload {
    const char *name;
    int file;
    uint64_t size;
    mode_t mode;
} FileUpload;

static int produce_file(TreeWriter *writer, void *userdata, Error *error) {
    const FileUpload *source = userdata;
    bool keeps_mode = source->mode == FILE_MODE_DEFAULT;
    mode_t mode = keeps_mode ? NEW_FILE_MODE : source->mode;
    struct stat st = {.st_mode = S_IFREG | mode, .st_size = (off_t)source->size};
    char block[LINK_CHUNK];
    uint64_t sent = 0;

    clock_gettime(CLOCK_REALTIME, &st.st_mtim);
    writer->file_flags = TREE_IN_PLACE | (keeps_mode ? TREE_KEEP_MODE : 0);
    tree_writer_entry(writer, source->name, &st);
    while (sent < source->size && writer->result >= 0) {
        size_t size = MIN(source->size - sent, sizeof block);
        int r = spool_read_back(source->file, block, size, sent, error);
        if (r < 0)
            return r;
        tree_writer_data(writer, block, size);
        sent += size;
    }
    return tree_writer_finish(writer);
}

int whole_upload_file(Request *request, const GuestPath *to, int file, uint64_t size, mode_t mode,
                      json_t **ret, Error *error) {
    const char *slash = strrchr(to->file.path, '/');
    FileUpload source = {.name = slash ? slash + 1 : to->file.path, .file = file, .size = size, .mode = mode};

    auto_free char *copy = strdup(to->file.path);
    if (!copy)
        return error_oom(error);
    int r = files_connect(request, to->sandbox, error);
    if (r < 0)
        return r;
    GuestPath folder = {.sandbox = to->sandbox, .file = {.path = dirname(copy), .user = to->file.user}};
    return upload(request, &folder, produce_file, &source, ret, error);
}

typedef struct ArchiveUpload {
    int tar;
    uint64_t size_max;
} ArchiveUpload;

static int produce_archive(TreeWriter *writer, void *userdata, Error *error) {
    const ArchiveUpload *source = userdata;

    return tar_to_tree(source->tar, source->size_max, writer, error);
}

int whole_upload_archive(Request *request, const GuestPath *to, int tar, json_t **ret, Error *error) {
    ArchiveUpload source = {.tar = tar, .size_max = files_transfer_limit(request)};
    TreeReport contents;

    /* Checking a tar is costly, so it is not done for a sandbox that the caller does not have. */
    int r = to->sandbox ? target_find(request, to->sandbox, error) : 0;
    if (r < 0)
        return r;

    /* The whole archive is checked first, so that a bad one writes nothing in the guest. */
    int64_t size = tar_check(tar, source.size_max, &contents, error);
    if (size < 0)
        return (int)size;

    r = files_connect(request, to->sandbox, error);
    if (r < 0)
        return r;
    if (contents.hard_links > 0) {
        r = client_require_feature(&request->target.connection, LINK_FEATURE_EXTENDED_TREE, error);
        if (r == -EREMOTE)
            return error_prefix(error, r, "the archive has hard links");
        if (r < 0)
            return r;
    }
    return upload(request, to, produce_archive, &source, ret, error);
}
