#include "client-read.h"

#include "client-files.h"
#include "text.h"

void client_read_done(FileRead *read) {
    client_query_done(&read->query);
    tree_reader_free(&read->reader);
}

/* Every agent can send a whole file or folder, with a request that is older than queries. */
static int begin_released_copy(FileRead *read, const char *user, Error *error) {
    auto_json json_t *start = NULL;

    auto_free char *path = text_format(read->is_folder ? "%s/." : "%s", read->path);
    if (!path)
        return error_oom(error);
    json_t *arguments =
        json_pack("{s:o,s:s,s:s*,s:b}", "path", json_bytes(path), "name", "", "user", user, "extended", true);
    if (!arguments)
        return error_oom(error);

    *error = (Error){0};
    int r = client_call(read->connection, "send", arguments, CALL_TIMEOUT, &start, error);
    if (r < 0)
        return r;
    read->lacks_proc = !json_get_flag(start, "extended") && text_after(read->path, "/proc/");
    client_query_adopt(read->connection, start, HOUR, &read->query);
    return 0;
}

/* A read is plain if an old agent could do it too. */
static int begin_read(FileRead *read, Question *question, bool is_plain, uint64_t size_max, Error *error) {
    question->timeout = HOUR;
    int r = client_query_begin(read->connection, question, &read->query, error);
    if (r < 0 && is_plain && str_equal(error->reason, "old_agent"))
        r = begin_released_copy(read, question->user, error);
    if (r < 0)
        return r;
    if (size_max == READ_SIZE_OF_DISKS)
        size_max = client_guest_files_max(read->query.disk_bytes);
    if (tree_reader_new(size_max, &read->reader) < 0)
        return error_oom(error);
    return 0;
}

int client_read_file(Connection *connection, const FileTarget *target, const FileRange *range,
                     uint64_t size_max, FileRead *ret, Error *error) {
    Question question = file_question("read", target);

    if (range) {
        bool from_end = range->offset < 0;

        fields_add_number(&question.arguments, "offset",
                          from_end ? -(uint64_t)range->offset : (uint64_t)range->offset);
        fields_add_number(&question.arguments, "from_end", from_end);
        fields_add_number(&question.arguments, "length", range->length);
    }
    *ret = (FileRead){.connection = connection, .path = target->path};
    return begin_read(ret, &question, !range && !target->home, size_max, error);
}

int client_read_folder(Connection *connection, const FileTarget *target, uint64_t size_max, FileRead *ret,
                       Error *error) {
    Question question = file_question("pack", target);

    fields_add_number(&question.arguments, "size_max", size_max);
    *ret = (FileRead){.connection = connection, .path = target->path, .is_folder = true};
    return begin_read(ret, &question, !target->home, size_max, error);
}

static int explain_stream_failure(const FileRead *read, int code, Error *error) {
    if (code == -EIO)
        read->connection->guest_errno = tree_reader_senders_errno(read->reader);
    return error_reason(error, code, code == -EFBIG ? "too_large" : "query_failed");
}

static int next_event(FileRead *read, TreeEvent *ret, Error *error) {
    for (;;) {
        int r = tree_reader_next(read->reader, &read->query.answer.in, ret, error);
        if (r < 0)
            return explain_stream_failure(read, r, error);
        if (r > 0)
            break;
        r = client_query_fill(&read->query, error);
        if (r <= 0)
            return r < 0 ? r : client_query_malformed(error);
    }
    if (ret->type != TREE_EVENT_END)
        return 0;

    int r = client_query_fill(&read->query, error);
    if (r < 0)
        return r;
    return buffer_size(&read->query.answer.in) > 0 ? client_query_malformed(error) : 0;
}

static int refuse_type(const FileRead *read, int guest_errno, Error *error) {
    read->connection->guest_errno = guest_errno;
    return error_set(error, EIO, "cannot read %s: it is not a plain file", read->path);
}

static int check_single_file(FileRead *read, const TreeEvent *event, Error *error) {
    if (event->type == TREE_EVENT_FOLDER)
        return refuse_type(read, EISDIR, error);
    if (event->type == TREE_EVENT_LINK || (event->type == TREE_EVENT_END && !read->has_file))
        return refuse_type(read, ENXIO, error);
    if (event->type != TREE_EVENT_FILE)
        return 0;

    if (read->has_file)
        return client_query_malformed(error);
    read->has_file = true;
    return 0;
}

static int check_proc(FileRead *read, const TreeEvent *event, Error *error) {
    if (event->type == TREE_EVENT_DATA)
        read->lacks_proc = false;
    if (event->type != TREE_EVENT_END || !read->lacks_proc)
        return 0;
    error_set(
        error, EREMOTE,
        "cannot read %s, because the sandbox was started or saved by an older version of sbx; run cat in "
        "the sandbox instead",
        read->path);
    return error_reason(error, EREMOTE, "old_agent");
}

int client_read_next(FileRead *read, TreeEvent *ret, Error *error) {
    int r = next_event(read, ret, error);
    if (r >= 0 && !read->is_folder)
        r = check_single_file(read, ret, error);
    if (r < 0)
        return file_explain(read->connection, r, error);
    return check_proc(read, ret, error);
}
