/* Reading the tar that is a build's context. */
#include "build-context.h"

#include "build-ignore.h"
#include "client-build.h"
#include "file.h"
#include "format.h"
#include "refusal.h"
#include "tar.h"

void build_context_done(BuildContext *context) {
    strv_clear(&context->ignored);
}

/* Returns 1, or 0 if the tar has no such file. */
static int read_member(int tar, const char *path, size_t limit, char **ret, Error *error) {
    size_t size = 0;

    auto_close int file = client_temporary_file(error);
    if (file < 0)
        return file;
    int r = tar_extract_strictly(tar, path, file, error);
    if (r == -EBADFD)
        return refuse(error, "bad_request", "%.200s is not a regular file; replace a link with a copy", path);
    if (r < 0)
        return r == -ENOENT ? 0 : r;

    r = lseek(file, 0, SEEK_SET) < 0 ? -errno : fd_read_all(file, limit, ret, &size);
    if (r == -EFBIG)
        return refuse(error, "too_large", "%.200s is larger than the limit of %s", path,
                      format_size(limit).text);
    if (r < 0)
        return error_system(error, r, "cannot read %.200s back", path);
    assert(*ret);
    if (strlen(*ret) != size)
        return refuse(error, "bad_request", "%.200s has NUL bytes; save it as UTF-8", path);
    return 1;
}

/* Returns as read_member() does. */
static int read_ignore_file(BuildContext *context, const char *prefix, Error *error) {
    auto_free char *path = text_format("%s.dockerignore", prefix), *text = NULL;
    if (!path)
        return error_oom(error);

    int r = read_member(context->tar, path, IGNORE_FILE_MAX, &text, error);
    if (r <= 0)
        return r;
    assert(text);
    r = ignore_parse(text, strlen(text), &context->ignored, error);
    return r < 0 ? error_reason(error, r, "bad_request") : 1;
}

int build_context_read(BuildContext *context, const char *dockerfile, char **ret_text, Error *error) {
    /* This bounds what an extraction can write. */
    int64_t used = tar_check(context->tar, context->size_max, NULL, error);
    if (used < 0)
        return (int)used;

    if (dockerfile) {
        int r = read_member(context->tar, dockerfile, DOCKERFILE_MAX, ret_text, error);
        if (r == 0)
            return refuse(error, "bad_request", "the context has no file %.200s", dockerfile);
        if (r > 0)
            r = read_ignore_file(context, dockerfile, error);
        if (r != 0)
            return r;
    }
    return read_ignore_file(context, "", error);
}

static bool is_ignored(const char *path, bool is_folder, const void *patterns) {
    return ignore_skips(patterns, path, is_folder);
}

int build_context_produce(TreeWriter *writer, void *userdata, Error *error) {
    const BuildContext *context = userdata;

    writer->skips = is_ignored;
    writer->skips_userdata = context->ignored;
    return tar_to_tree(context->tar, context->size_max, writer, error);
}
