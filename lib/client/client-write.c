#include "client-write.h"

/* ext4 has one block for all of a file's attributes. */
#define HEADER_SIZE_MAX (16 * KIB)
#define ENTRY_BYTES_MAX (8 * MIB)

void client_write_done(FileWrite *write) {
    client_query_done(&write->query);
    buffer_done(&write->frames.out);
}

int client_write_begin(Connection *connection, const char *user, const char *owner, FileWrite *ret,
                       Error *error) {
    Question question = file_question("write", &(FileTarget){.user = user, .owner = owner});

    question.timeout = HOUR;
    *ret = (FileWrite){.connection = connection, .frames.fd = -1};
    return client_query_begin(connection, &question, &ret->query, error);
}

/* Small frames are collected, so that many small files need few frames on the link. */
static int send_frames(FileWrite *write, size_t threshold, Error *error) {
    Buffer *frames = &write->frames.out;

    if (write->frames.overflowed)
        return error_oom(error);
    if (buffer_size(frames) < threshold)
        return 0;
    size_t size = threshold > 0 ? threshold : buffer_size(frames);
    int r = client_query_write(&write->query, buffer_data(frames), size, error);
    buffer_consume(frames, size);
    return file_explain(write->connection, r, error);
}

static int refuse_size(const char *message, Error *error) {
    error_set(error, EFBIG, "%s", message);
    return error_reason(error, EFBIG, "too_large");
}

int client_write_open(FileWrite *write, const WrittenFile *file, Error *error) {
    ON_EXIT(fields_done) Fields header = {0};
    const json_t *value;
    const char *name;

    if (write->count == WRITTEN_FILES_MAX)
        return refuse_size("one write takes at most 1000 files", error);
    fields_add(&header, "path", file->path);
    fields_add(&header, "home", file->home);
    if (file->mode != FILE_MODE_DEFAULT)
        fields_add_number(&header, "mode", file->mode);
    fields_add(&header, "clear", file->cleared_prefix);
    json_object_foreach ((json_t *)file->attributes, name, value) {
        fields_add(&header, "attribute", name);
        fields_add(&header, "value", json_string_value(value) ?: "");
    }
    if (buffer_size(&header.buffer) > HEADER_SIZE_MAX)
        return refuse_size("a file's path and attributes pass the limit of 16K", error);

    write->count++;
    link_send_fields(&write->frames, FRAME_MESSAGE, 0, &header);
    return send_frames(write, LINK_CHUNK, error);
}

int client_write_data(FileWrite *write, const void *data, size_t size, Error *error) {
    for (size_t sent = 0; sent < size; sent += LINK_CHUNK) {
        link_send(&write->frames, FRAME_DATA, 0, 0, (const uint8_t *)data + sent,
                  MIN(size - sent, LINK_CHUNK));
        int r = send_frames(write, LINK_CHUNK, error);
        if (r < 0)
            return r;
    }
    return 0;
}

int client_write_close(FileWrite *write, Error *error) {
    link_send(&write->frames, FRAME_EOF, 0, 0, NULL, 0);
    return send_frames(write, LINK_CHUNK, error);
}

static int read_entries(FileWrite *write, json_t *entries, Error *error) {
    size_t bytes = 0;

    while (json_array_size(entries) < write->count) {
        json_t *entry = NULL;
        Frame record;

        int r = client_query_next(&write->query, &record, error);
        if (r < 0)
            return r;
        bytes += r > 0 ? record.size : 0;
        if (r == 0 || bytes > ENTRY_BYTES_MAX)
            return client_query_malformed(error);
        r = file_entry_parse(&record, &entry, error);
        if (r < 0)
            return r;
        if (json_array_append_new(entries, entry) < 0)
            return error_oom(error);
    }
    return client_query_pass_over(&write->query, 0, error);
}

int client_write_finish(FileWrite *write, json_t **ret, Error *error) {
    auto_json json_t *entries = json_array();

    int r = send_frames(write, 0, error);
    if (r < 0)
        return r;
    client_query_end_input(&write->query);
    r = read_entries(write, entries, error);
    if (r < 0)
        return file_explain(write->connection, r, error);
    *ret = TAKE(entries);
    return 0;
}

int client_write_whole(Connection *connection, const char *path, const void *data, size_t size, json_t **ret,
                       Error *error) {
    auto_write FileWrite write = {0};
    auto_json json_t *entries = NULL;

    int r = client_write_begin(connection, NULL, NULL, &write, error);
    if (r < 0)
        return r;
    r = client_write_open(&write, &(WrittenFile){.path = path, .mode = FILE_MODE_DEFAULT}, error);
    if (r < 0)
        return r;
    r = client_write_data(&write, data, size, error);
    if (r < 0)
        return r;
    r = client_write_close(&write, error);
    if (r < 0)
        return r;
    r = client_write_finish(&write, &entries, error);
    if (r < 0)
        return r;
    *ret = json_incref(json_array_get(entries, 0));
    return 0;
}

int client_unpack_begin(Connection *connection, const FileTarget *folder, GuestQuery *ret, Error *error) {
    Question question = file_question("unpack", folder);

    question.timeout = HOUR;
    return client_query_begin(connection, &question, ret, error);
}
