/* The start of an upload is held in memory, so a small one is whole before the sandbox hears of it. A larger
 * one is then passed on as it comes, unless the sandbox's agent is too old for that. */
#include "service-upload.h"

#include "client-claim.h"
#include "client-files.h"
#include "client-write.h"
#include "file.h"
#include "tar-relay.h"
#include "tar.h"
#include "whole-upload.h"

#define HEAD_SIZE MIB

typedef enum UploadStage {
    UPLOAD_HOLDING,
    UPLOAD_WRITING_FILE,
    UPLOAD_RELAYING_TAR,
    UPLOAD_SPOOLING, /* For an old agent, which needs a file's size first, and cannot hold a tar back. */
} UploadStage;

struct Upload {
    Request *request;
    GuestPath to; /* The upload owns the path. The request owns the other strings. */
    bool is_archive;
    mode_t mode;
    uint64_t size;

    UploadStage stage;
    Buffer head;
    FileWrite write;
    TarRelay *relay;
    int spool;
};

void upload_free(Upload **upload) {
    Upload *freed = TAKE(*upload);
    if (!freed)
        return;

    buffer_done(&freed->head);
    client_write_done(&freed->write);
    tar_relay_free(&freed->relay);
    fd_close(&freed->spool);
    free((char *)freed->to.file.path);
    free(freed);
}

static int upload_new(const Upload *settings, Upload **ret, Error *error) {
    ON_EXIT(upload_free) Upload *upload = malloc(sizeof *upload);
    if (!upload)
        return error_oom(error);

    *upload = *settings;
    upload->spool = -1;
    upload->to.file.path = strdup(settings->to.file.path);
    if (!upload->to.file.path)
        return error_oom(error);
    *ret = TAKE(upload);
    return 0;
}

static bool ends_with_file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    size_t length = strlen(name);

    return length > 0 && length <= NAME_MAX && tree_is_one_component(name, length);
}

int upload_new_file(Request *request, const GuestPath *to, mode_t mode, Upload **ret, Error *error) {
    if (!ends_with_file_name(to->file.path)) {
        int r = refuse(error, "bad_request", "must end with a file's name, of at most 255 bytes");
        return blame_member(&request->blame, "path", r);
    }
    return upload_new(&(Upload){.request = request, .to = *to, .mode = mode}, ret, error);
}

int upload_new_archive(Request *request, const GuestPath *to, Upload **ret, Error *error) {
    return upload_new(&(Upload){.request = request, .to = *to, .is_archive = true}, ret, error);
}

static int pass_on(Upload *upload, const void *data, size_t size, Error *error) {
    if (upload->stage == UPLOAD_WRITING_FILE)
        return client_write_data(&upload->write, data, size, error);
    if (upload->stage == UPLOAD_RELAYING_TAR)
        return tar_relay_write(upload->relay, data, size, error);

    int r = write_all(upload->spool, data, size);
    if (r < 0)
        return refuse(error, r == -ENOSPC ? "no_space" : "host_error", "cannot store the body: %s",
                      strerror(-r));
    return 0;
}

static int begin_in_guest(Upload *upload, Error *error) {
    Connection *connection = &upload->request->target.connection;
    const FileTarget *target = &upload->to.file;

    if (upload->is_archive) {
        upload->stage = UPLOAD_RELAYING_TAR;
        return tar_relay_new(connection, target, files_transfer_limit(upload->request), &upload->relay,
                             error);
    }
    upload->stage = UPLOAD_WRITING_FILE;
    int r = client_write_begin(connection, target->user, target->owner, &upload->write, error);
    if (r < 0)
        return r;
    return client_write_open(&upload->write,
                             &(WrittenFile){.path = target->path, .home = target->home, .mode = upload->mode},
                             error);
}

static int stop_holding(Upload *upload, Error *error) {
    int r = files_connect(upload->request, upload->to.sandbox, error);
    if (r < 0)
        return r;

    r = begin_in_guest(upload, error);
    bool is_plain = !upload->to.file.owner && !upload->to.file.home;
    if (r < 0 && is_plain && has_reason(error, "old_agent")) {
        *error = (Error){0};
        upload->stage = UPLOAD_SPOOLING;
        upload->spool = client_temporary_file(error);
        r = upload->spool;
    }
    if (r < 0)
        return r;

    r = pass_on(upload, buffer_data(&upload->head), buffer_size(&upload->head), error);
    buffer_done(&upload->head);
    return r;
}

int upload_write(Upload *upload, const void *data, size_t size, Error *error) {
    upload->size += size;
    if (upload->stage != UPLOAD_HOLDING)
        return pass_on(upload, data, size, error);
    if (buffer_append(&upload->head, data, size) < 0)
        return error_oom(error);
    return upload->size > HEAD_SIZE ? stop_holding(upload, error) : 0;
}

static int finish_small_archive(Upload *upload, json_t **ret, Error *error) {
    auto_close int tar = tar_in_memory(buffer_data(&upload->head), buffer_size(&upload->head), error);
    if (tar < 0)
        return tar;
    return whole_upload_archive(upload->request, &upload->to, tar, ret, error);
}

static int finish_stream(Upload *upload, json_t **ret, Error *error) {
    TreeReport report = {.files = 1, .bytes = upload->size};
    auto_json json_t *entries = NULL;
    int r;

    if (upload->is_archive)
        r = tar_relay_finish(upload->relay, &report, error);
    else {
        r = client_write_close(&upload->write, error);
        if (r >= 0)
            r = client_write_finish(&upload->write, &entries, error);
    }
    if (r < 0)
        return r;
    *ret = client_report_files(&report, NULL, /* salvaged= */ false);
    return 0;
}

static int finish(Upload *upload, json_t **ret, Error *error) {
    if (upload->stage == UPLOAD_HOLDING && upload->is_archive && !upload->to.file.home)
        return finish_small_archive(upload, ret, error);
    if (upload->stage == UPLOAD_HOLDING) {
        int r = stop_holding(upload, error);
        if (r < 0)
            return r;
    }

    if (upload->stage != UPLOAD_SPOOLING)
        return finish_stream(upload, ret, error);
    if (upload->is_archive)
        return whole_upload_archive(upload->request, &upload->to, upload->spool, ret, error);
    return whole_upload_file(upload->request, &upload->to, upload->spool, upload->size, upload->mode, ret,
                             error);
}

int upload_finish(Upload *upload, json_t **ret, Error *error) {
    int r = finish(upload, ret, error);
    if (r < 0)
        return file_explain(&upload->request->target.connection, r, error);
    /* Only results can be salvaged, so this member means nothing for an upload. */
    json_object_del(*ret, "salvaged");
    return 0;
}
