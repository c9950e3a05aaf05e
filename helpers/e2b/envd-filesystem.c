#include "envd-filesystem.h"

#include "access.h"
#include "connect-call.h"
#include "envd-entries.h"
#include "envd-user.h"

/* A guest could otherwise list entries without end. */
#define LISTED_ENTRIES_MAX 1000000

typedef struct FileCall {
    json_t *message;
    GuestUser user;
    FileTarget target;
    Connection *connection;
} FileCall;

static void file_call_done(FileCall *file) {
    json_decref(file->message);
}

#define auto_file_call ON_EXIT(file_call_done)

/* Reads the request, whose path is in `member`, and connects to the sandbox. */
static int file_call_begin(Call *call, const char *member, FileCall *file, Error *error) {
    const char *path = "";

    int r = connect_read_request(call, &file->message, error);
    if (r < 0)
        return r;
    r = connect_unpack(file->message, error, "{s?s}", member, &path);
    if (r < 0)
        return r;
    r = user_from_authorization(call, &file->user, error);
    if (r < 0)
        return r;
    file->target = user_file_target(call, &file->user, path);
    file->connection = &call->request.target.connection;

    r = access_connect(call, error);
    if (r < 0)
        return r;
    request_follow_hangup(&call->request);
    return 0;
}

/* An empty path stands for the home, which nobody means to move or remove that way. */
static int require_path(const FileCall *file, const char *member, Error *error) {
    if (json_get_text(file->message, member, "")[0] == '\0')
        return refuse(error, "bad_request", "%s must be a path, and must not be empty", member);
    return 0;
}

static int reply_with_entry(Call *call, const json_t *entry, Error *error) {
    return connect_reply(call, json_pack("{s:o}", "entry", envd_entry(entry)), error);
}

int envd_stat(Call *call, Error *error) {
    auto_file_call FileCall file = {0};
    auto_json json_t *entry = NULL;

    int r = file_call_begin(call, "path", &file, error);
    if (r < 0)
        return r;
    r = client_stat(file.connection, &file.target, &entry, error);
    if (r < 0)
        return r;
    return reply_with_entry(call, entry, error);
}

/* The SDKs take already_exists to mean that the folder is there, so anything else needs another code. */
static int explain_existing_name(const FileCall *file, int result, Error *error) {
    auto_json json_t *entry = NULL;

    int r = client_stat(file->connection, &file->target, &entry, &(Error){0});
    if (r >= 0 && str_equal(entry_final_type(entry), "directory"))
        return result;
    return refuse(error, "not_a_folder", "%.800s exists already, and is not a folder", file->target.path);
}

int envd_make_dir(Call *call, Error *error) {
    auto_file_call FileCall file = {0};
    auto_json json_t *entry = NULL;

    int r = file_call_begin(call, "path", &file, error);
    if (r < 0)
        return r;
    r = client_make_dir(file.connection, &file.target, FILE_MODE_DEFAULT, /* exclusive= */ true, &entry,
                        error);
    if (r < 0)
        return has_reason(error, "file_exists") ? explain_existing_name(&file, r, error) : r;
    return reply_with_entry(call, entry, error);
}

int envd_move(Call *call, Error *error) {
    auto_file_call FileCall file = {0};
    auto_json json_t *entry = NULL;

    int r = file_call_begin(call, "source", &file, error);
    if (r < 0)
        return r;
    r = require_path(&file, "source", error);
    if (r < 0)
        return r;
    r = require_path(&file, "destination", error);
    if (r < 0)
        return r;

    const char *destination = json_get_text(file.message, "destination", "");
    r = client_move(file.connection, &file.target, destination, /* exclusive= */ false, &entry, error);
    if (r < 0)
        return r;
    return reply_with_entry(call, entry, error);
}

int envd_remove(Call *call, Error *error) {
    static const RemoveOptions options = {.recursive = true, .missing_ok = true};
    auto_file_call FileCall file = {0};
    auto_json json_t *report = NULL;

    int r = file_call_begin(call, "path", &file, error);
    if (r < 0)
        return r;
    r = require_path(&file, "path", error);
    if (r < 0)
        return r;
    r = client_remove(file.connection, &file.target, &options, &report, error);
    if (r < 0)
        return r;
    return connect_reply(call, json_object(), error);
}

/* Listings */

static int append_text(const char *text, size_t size, void *buffer) {
    return buffer_append(buffer, text, size);
}

/* Sends a page's part of the reply. `listed` counts the entries that have been sent. */
static int send_page(Call *call, const json_t *page, size_t *listed, Error *error) {
    static const char opening[] = "{\"entries\":[", closing[] = "]}";
    ON_EXIT(buffer_done) Buffer text = {0};
    const json_t *entry;
    size_t i;
    int r;

    if (call->reply_state == REPLY_NOT_BEGUN) {
        if (buffer_append(&text, opening, strlen(opening)) < 0)
            return error_oom(error);
        r = call_begin_stream(call, 200, "application/json", REPLY_SIZE_UNKNOWN, error);
        if (r < 0)
            return r;
    }
    json_array_foreach (json_object_get(page, "data"), i, entry) {
        auto_json json_t *described = envd_entry(entry);

        r = *listed > 0 ? buffer_append(&text, ",", 1) : 0;
        if (r < 0 || json_dump_callback(described, append_text, &text, JSON_COMPACT) < 0)
            return error_oom(error);
        (*listed)++;
    }
    if (!json_get_flag(page, "has_more") && buffer_append(&text, closing, strlen(closing)) < 0)
        return error_oom(error);
    return call_write(call, buffer_data(&text), buffer_size(&text), error);
}

/* envd has no pages, so the reply is streamed as sbx's pages come. */
static int send_listing(Call *call, const FileCall *file, unsigned depth, Error *error) {
    auto_json json_t *cursor = NULL;

    for (size_t listed = 0; listed < LISTED_ENTRIES_MAX;) {
        ListOptions options = {.depth = depth, .limit = LIST_PAGE_MAX, .cursor = json_string_value(cursor)};
        auto_json json_t *page = NULL;

        int r = client_list_files(file->connection, &file->target, &options, &page, error);
        if (r < 0)
            return r;
        r = send_page(call, page, &listed, error);
        if (r < 0 || !json_get_flag(page, "has_more"))
            return r;
        json_decref(cursor);
        cursor = json_incref(json_object_get(page, "cursor"));
    }
    return refuse(error, "too_large", "a listing may have at most %d entries", LISTED_ENTRIES_MAX);
}

int envd_list_dir(Call *call, Error *error) {
    auto_file_call FileCall file = {0};
    json_int_t depth = 1;

    int r = file_call_begin(call, "path", &file, error);
    if (r < 0)
        return r;
    r = connect_unpack(file.message, error, "{s?I}", "depth", &depth);
    if (r < 0)
        return r;
    if (depth < 0)
        return refuse(error, "bad_request", "depth must not be negative");
    depth = MIN(depth, TREE_DEPTH_MAX);
    return send_listing(call, &file, (unsigned)MAX(depth, 1), error);
}
