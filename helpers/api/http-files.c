/* The arguments and the body have already been validated against the contract. */
#include "http-files.h"

#include "client-text.h"
#include "client-watcher.h"
#include "client-write.h"
#include "description.h"
#include "text.h"

#define SEARCH_MATCHES_DEFAULT 200
#define SEARCH_SECONDS_DEFAULT 10

/* An operation with a body of JSON has the path and the user in that. */
static const char *argument(const Call *call, const char *name) {
    return route_text(&call->route, name) ?: json_get_text(call->body.json, name, NULL);
}

/* The contract accepts 5.0 as an integer, so json_get_number() will not do. */
static double number_in(const json_t *object, const char *name, double fallback) {
    const json_t *value = json_object_get(object, name);

    return value ? json_number_value(value) : fallback;
}

static mode_t mode_in(const json_t *object) {
    return json_object_get(object, "mode") ? (mode_t)number_in(object, "mode", 0) : FILE_MODE_DEFAULT;
}

static Connection *connection_of(Call *call) {
    return &call->request.target.connection;
}

/* Gives the bytes of a path that is the member or the parameter `name`. */
static int decode_path(Call *call, const json_t *object, const char *name, char **ret, Error *error) {
    const char *text = json_get_text(object, name, "");
    bool is_base64 = argument(call, "encoding") != NULL;

    auto_json json_t *encoded = is_base64 ? json_pack("{s:s}", "base64", text) : json_string(text);
    if (json_to_bytes(encoded, ret) >= 0)
        return 0;
    int r = refuse(error, "bad_request", "must be a path with no NUL, in base64");
    return blame_member(&call->request.blame, name, r);
}

static void guest_path_done(GuestPath *path) {
    free((char *)path->file.path);
}
#define auto_path ON_EXIT(guest_path_done)

/* For a route below a volume, this replaces the path by the one in the sandbox that has the volume. */
static int choose_volume(Call *call, char **path, Error *error) {
    const char *volume = route_text(&call->route, "volume");

    if (!volume)
        return 0;
    auto_free char *in_volume = TAKE(*path);
    bool writes = !str_equal(call->route.operation->method, "GET");
    return volume_access_choose(&call->request, volume, writes, in_volume, path, error);
}

static int take_path(Call *call, GuestPath *ret, Error *error) {
    char *path = NULL;

    int r = decode_path(call, call->body.json ?: call->route.arguments, "path", &path, error);
    if (r < 0)
        return r;
    r = choose_volume(call, &path, error);
    if (r < 0)
        return r;
    *ret = (GuestPath){
        .sandbox = argument(call, "sandbox"),
        .file = {.path = path, .user = argument(call, "user"), .owner = argument(call, "owner")},
    };
    return 0;
}

static int take_path_and_connect(Call *call, GuestPath *ret, Error *error) {
    int r = take_path(call, ret, error);
    if (r < 0)
        return r;
    return files_connect(&call->request, ret->sandbox, error);
}

/* Transfers */

/* The four routes of release 0.1.0 keep its codes. The member errno of their errors tells failures apart. */
static int use_released_code(Call *call, int result, bool is_read, Error *error) {
    int guest_errno = connection_of(call)->guest_errno;

    if (volume_access_is_chosen(&call->request))
        return result;
    if (result >= 0 || (is_read && (guest_errno == ENOENT || has_reason(error, "too_large"))))
        return result;
    if (guest_errno != 0 || has_reason(error, "query_failed") || has_reason(error, "unknown_user"))
        return refuse(error, "copy_failed", "%s", error->message);
    return result;
}

static int refuse_not_a_file(Call *call, Error *error) {
    int r = refuse(error, "bad_request", "is not a plain file; a folder is copied as an archive");
    return blame_member(&call->request.blame, "path", r);
}

int handle_read_file(Call *call, Error *error) {
    const json_t *arguments = call->route.arguments;
    bool has_length = json_object_get(arguments, "length") != NULL;
    bool has_range = has_length || json_object_get(arguments, "offset");
    FileRange range = {
        .offset = (int64_t)number_in(arguments, "offset", 0),
        .length = has_length ? (uint64_t)number_in(arguments, "length", 0) : UINT64_MAX,
    };
    auto_path GuestPath from = {0};
    char name[NAME_MAX + 1];
    Download *download = NULL;

    int r = take_path(call, &from, error);
    if (r < 0)
        return r;
    tree_top_name(from.file.path, name);
    if (name[0] == '\0')
        return refuse_not_a_file(call, error);

    r = download_file(&call->request, &from, has_range ? &range : NULL, &download, error);
    if (r < 0 && (has_reason(error, "is_a_folder") || has_reason(error, "special_file")))
        return refuse_not_a_file(call, error);
    if (r < 0)
        return use_released_code(call, r, /* is_read= */ true, error);
    reply_set_download(&call->reply, download, "application/octet-stream");
    return 0;
}

int handle_read_archive(Call *call, Error *error) {
    auto_path GuestPath from = {0};
    Download *download = NULL;

    int r = take_path(call, &from, error);
    if (r < 0)
        return r;
    r = download_archive(&call->request, &from, &download, error);
    if (r < 0)
        return use_released_code(call, r, /* is_read= */ true, error);
    reply_set_download(&call->reply, download, "application/x-tar");
    return 0;
}

int begin_write_file(Call *call, Error *error) {
    const char *octal = argument(call, "mode");
    mode_t mode = octal ? (mode_t)strtoul(octal, NULL, 8) : FILE_MODE_DEFAULT;
    auto_path GuestPath to = {0};

    int r = take_path(call, &to, error);
    if (r < 0)
        return r;
    return upload_new_file(&call->request, &to, mode, &call->body.upload, error);
}

int begin_write_archive(Call *call, Error *error) {
    auto_path GuestPath to = {0};

    int r = take_path(call, &to, error);
    if (r < 0)
        return r;
    return upload_new_archive(&call->request, &to, &call->body.upload, error);
}

int receive_upload(Call *call, const void *data, size_t size, Error *error) {
    int r = upload_write(call->body.upload, data, size, error);
    return use_released_code(call, r, /* is_read= */ false, error);
}

int handle_upload(Call *call, Error *error) {
    int r = upload_finish(call->body.upload, &call->reply.json, error);
    return use_released_code(call, r, /* is_read= */ false, error);
}

/* With no write, this only checks the file. */
static int write_listed_file(Call *call, const json_t *file, FileWrite *write, Error *error) {
    ON_EXIT(buffer_done) Buffer content = {0};
    auto_free char *path = NULL;

    int r = decode_path(call, file, "path", &path, error);
    if (r < 0)
        return r;
    if (text_suffix(path, "/"))
        return refuse(error, "bad_request", "%.200s: it names a folder", path);
    if (json_from_base64(json_object_get(file, "content_base64"), &content) < 0)
        return refuse(error, "bad_request", "%.200s: its content is not base64", path);
    if (!write)
        return 0;

    WrittenFile written = {
        .path = path, .mode = mode_in(file), .attributes = json_object_get(file, "attributes")};
    r = client_write_open(write, &written, error);
    if (r < 0)
        return r;
    r = client_write_data(write, buffer_data(&content), buffer_size(&content), error);
    if (r < 0)
        return r;
    return client_write_close(write, error);
}

static int write_listed_files(Call *call, FileWrite *write, Error *error) {
    const json_t *file;
    size_t i;

    json_array_foreach (json_object_get(call->body.json, "files"), i, file) {
        int r = write_listed_file(call, file, write, error);
        if (r < 0)
            return r;
    }
    return 0;
}

int handle_write_files(Call *call, Error *error) {
    auto_write FileWrite write = {0};
    json_t *entries = NULL;

    /* A malformed request must write none of its files. */
    int r = write_listed_files(call, NULL, error);
    if (r < 0)
        return r;
    r = files_connect(&call->request, argument(call, "sandbox"), error);
    if (r < 0)
        return r;
    r = client_write_begin(connection_of(call), argument(call, "user"), argument(call, "owner"), &write,
                           error);
    if (r < 0)
        return r;
    r = write_listed_files(call, &write, error);
    if (r < 0)
        return r;
    r = client_write_finish(&write, &entries, error);
    if (r < 0)
        return r;
    json_t *list = json_pack("{s:s,s:o,s:b}", "object", "list", "data", entries, "has_more", false);
    return description_return(list, &call->reply.json, error);
}

/* Names */

int handle_stat_file(Call *call, Error *error) {
    auto_path GuestPath path = {0};

    int r = take_path_and_connect(call, &path, error);
    if (r < 0)
        return r;
    return client_stat(connection_of(call), &path.file, &call->reply.json, error);
}

int handle_list_files(Call *call, Error *error) {
    ListOptions options = {
        .depth = (unsigned)number_in(call->route.arguments, "depth", 1),
        .limit = (unsigned)number_in(call->route.arguments, "limit", LIST_PAGE_MAX),
        .cursor = argument(call, "cursor"),
    };
    auto_path GuestPath path = {0};

    int r = take_path_and_connect(call, &path, error);
    if (r < 0)
        return r;
    return client_list_files(connection_of(call), &path.file, &options, &call->reply.json, error);
}

int handle_make_dir(Call *call, Error *error) {
    const json_t *body = call->body.json;
    auto_path GuestPath path = {0};

    int r = take_path_and_connect(call, &path, error);
    if (r < 0)
        return r;
    return client_make_dir(connection_of(call), &path.file, mode_in(body), json_get_flag(body, "exclusive"),
                           &call->reply.json, error);
}

int handle_move_file(Call *call, Error *error) {
    const json_t *body = call->body.json;
    auto_path GuestPath from = {0};
    auto_free char *to = NULL;

    int r = decode_path(call, body, "to", &to, error);
    if (r < 0)
        return r;
    r = take_path_and_connect(call, &from, error);
    if (r < 0)
        return r;
    /* A move between file systems that was stopped half way would leave its files in both places. */
    client_set_interrupt(-1);
    return client_move(connection_of(call), &from.file, to, json_get_flag(body, "exclusive"),
                       &call->reply.json, error);
}

int handle_remove_file(Call *call, Error *error) {
    RemoveOptions options = {
        .recursive = json_get_flag(call->body.json, "recursive"),
        .missing_ok = json_get_flag(call->body.json, "missing_ok"),
    };
    auto_path GuestPath path = {0};

    int r = take_path_and_connect(call, &path, error);
    if (r < 0)
        return r;
    return client_remove(connection_of(call), &path.file, &options, &call->reply.json, error);
}

/* Text */

int handle_search_files(Call *call, Error *error) {
    const json_t *body = call->body.json;
    const json_t *exclude = json_object_get(body, "exclude");
    auto_path GuestPath path = {0};
    auto_strv char **excluded = NULL;

    int r = exclude ? json_to_strv(exclude, &excluded) : strv_add(&excluded, ".git");
    if (r < 0)
        return error_oom(error);
    SearchOptions options = {
        .glob = json_get_text(body, "glob", NULL),
        .excluded = excluded,
        .pattern = json_get_text(body, "pattern", NULL),
        .is_literal = json_get_flag(body, "literal"),
        .ignores_case = json_get_flag(body, "ignore_case"),
        .limit = (unsigned)number_in(body, "max_matches", SEARCH_MATCHES_DEFAULT),
        .time = (usec_t)(number_in(body, "timeout_seconds", SEARCH_SECONDS_DEFAULT) * SECOND),
    };
    r = take_path_and_connect(call, &path, error);
    if (r < 0)
        return r;
    return client_search(connection_of(call), &path.file, &options, &call->reply.json, error);
}

int handle_edit_file(Call *call, Error *error) {
    EditOptions options = {
        .old_text = json_get_text(call->body.json, "old_text", ""),
        .new_text = json_get_text(call->body.json, "new_text", ""),
        .all = json_get_flag(call->body.json, "all"),
    };
    auto_path GuestPath path = {0};

    int r = take_path_and_connect(call, &path, error);
    if (r < 0)
        return r;
    return client_edit(connection_of(call), &path.file, &options, &call->reply.json, error);
}

/* Watchers */

int handle_create_watcher(Call *call, Error *error) {
    WatcherOptions options = {
        .recursive = json_get_flag(call->body.json, "recursive"),
        .with_entries = json_get_flag(call->body.json, "entries"),
    };
    auto_path GuestPath path = {0};

    int r = take_path_and_connect(call, &path, error);
    if (r < 0)
        return r;
    return client_start_watcher(connection_of(call), &path.file, &options, &call->reply.json, error);
}

int handle_read_watcher(Call *call, Error *error) {
    const json_t *arguments = call->route.arguments;
    bool has_after = json_object_get(arguments, "after") != NULL;
    uint64_t after = has_after ? (uint64_t)number_in(arguments, "after", 0) : WATCHER_AFTER_DELIVERED;
    usec_t wait = (usec_t)(number_in(arguments, "wait_seconds", 0) * SECOND);

    return files_read_watcher(&call->request, argument(call, "sandbox"), argument(call, "watcher"), after,
                              wait, &call->reply.json, error);
}

int handle_delete_watcher(Call *call, Error *error) {
    const char *id = argument(call, "watcher");

    int r = files_connect(&call->request, argument(call, "sandbox"), error);
    if (r < 0)
        return r;
    r = client_stop_watcher(connection_of(call), id, error);
    if (r < 0)
        return r;
    return description_return(json_pack("{s:s,s:b}", "id", id, "deleted", true), &call->reply.json, error);
}
