#include "envd-watch.h"

#include "access.h"
#include "client-watcher.h"
#include "connect-call.h"
#include "envd-entries.h"
#include "envd-user.h"
#include "service-files.h"

#define WATCH_KEEPALIVE "{\"keepalive\":{}}"
/* A read of a watcher may wait for at most an hour. */
#define WATCH_WAIT_MAX (10 * MINUTE)
/* A batch with fewer events than this cannot have been cut short by its size. */
#define FULL_BATCH_EVENTS_MIN 4
#define BATCHES_IN_REPLY_MAX 32

static int start_watcher(Call *call, const json_t *message, json_t **ret, Error *error) {
    int recursive = false, with_entries = false;
    const char *path = "";
    GuestUser user;

    /* A member may also have its name from the .proto file. allowNetworkMounts needs no check, since such a
     * mount is watched as well as the kernel can. */
    int r = connect_unpack(message, error, "{s?s,s?b,s?b,s?b}", "path", &path, "recursive", &recursive,
                           "includeEntry", &with_entries, "include_entry", &with_entries);
    if (r < 0)
        return r;
    r = user_from_authorization(call, &user, error);
    if (r < 0)
        return r;
    r = access_connect(call, error);
    if (r < 0)
        return r;

    FileTarget folder = user_file_target(call, &user, path);
    WatcherOptions options = {.recursive = recursive, .with_entries = with_entries};
    return client_start_watcher(&call->request.target.connection, &folder, &options, ret, error);
}

/* envd has no event for an overflow, and fails the watch. */
static int add_events(const json_t *batch, json_t *events, Error *error) {
    const json_t *event;
    size_t i;

    json_array_foreach (json_object_get(batch, "data"), i, event) {
        if (str_equal(json_get_text(event, "type", ""), "overflow"))
            return refuse(
                error, "query_failed",
                "the folder changed faster than its events were read, so some are lost; list it again");
        if (json_array_append_new(events, envd_file_event(event)) < 0)
            return error_oom(error);
    }
    return 0;
}

static int send_batch(ConnectStream *stream, const json_t *batch, Error *error) {
    auto_json json_t *events = json_array();
    json_t *event;
    size_t i;

    /* The events before an overflow are still sent. */
    int added = add_events(batch, events, error);
    json_array_foreach (events, i, event) {
        int r = connect_send(stream, json_pack("{s:O}", "filesystem", event), error);
        if (r < 0)
            return r;
    }
    return added;
}

static int follow_watcher(ConnectStream *stream, const char *id, Error *error) {
    Request *request = &stream->call->request;
    uint64_t after = 0;

    int r = connect_send(stream, json_pack("{s:{}}", "start"), error);
    if (r < 0)
        return r;
    request_follow_hangup(request);
    for (;;) {
        auto_json json_t *batch = NULL;
        usec_t patience;

        r = connect_tend(stream, WATCH_KEEPALIVE, &patience, error);
        if (r < 0)
            return r;
        r = client_read_watcher(&request->target.connection, id, after, MIN(patience, WATCH_WAIT_MAX), &batch,
                                error);
        if (r < 0)
            return r;
        r = send_batch(stream, batch, error);
        if (r < 0)
            return r;
        after = json_get_number(batch, "last", after);
    }
}

/* A guest has room for only a few watchers. This does not wake a sandbox, whose watcher then ends unread. */
static void abandon_watcher(Connection *connection, const char *id) {
    Error ignored = {0};

    client_set_interrupt(-1);
    if (client_connect(connection, &ignored) >= 0)
        (void)client_stop_watcher(connection, id, &ignored);
}

static int stream_changes(ConnectStream *stream, Error *error) {
    auto_json json_t *message = NULL, *watcher = NULL;

    int r = connect_receive_only(stream, &message, error);
    if (r < 0)
        return r;
    r = start_watcher(stream->call, message, &watcher, error);
    if (r < 0)
        return r;

    const char *id = json_get_text(watcher, "id", "");
    r = follow_watcher(stream, id, error);
    abandon_watcher(&stream->call->request.target.connection, id);
    return r;
}

int envd_watch_dir(Call *call, Error *error) {
    return connect_serve_stream(call, stream_changes, error);
}

int envd_create_watcher(Call *call, Error *error) {
    auto_json json_t *message = NULL, *watcher = NULL;

    int r = connect_read_request(call, &message, error);
    if (r < 0)
        return r;
    r = start_watcher(call, message, &watcher, error);
    if (r < 0)
        return r;
    return connect_reply(call, json_pack("{s:O}", "watcherId", json_object_get(watcher, "id")), error);
}

static int read_watcher_id(Call *call, char ret[static NAME_LENGTH_MAX + 1], Error *error) {
    auto_json json_t *message = NULL;

    int r = connect_read_request(call, &message, error);
    if (r < 0)
        return r;
    const char *id = json_get_text(message, "watcherId", json_get_text(message, "watcher_id", ""));
    if (!name_valid(id))
        return refuse(error, "no_watcher", "watcherId is not the id of a watcher");
    snprintf(ret, NAME_LENGTH_MAX + 1, "%s", id);
    return 0;
}

int envd_get_watcher_events(Call *call, Error *error) {
    auto_json json_t *events = json_array();
    char id[NAME_LENGTH_MAX + 1];

    int r = read_watcher_id(call, id, error);
    if (r < 0)
        return r;
    for (unsigned count = 0; count < BATCHES_IN_REPLY_MAX; count++) {
        auto_json json_t *batch = NULL;

        r = files_read_watcher(&call->request, call->sandbox.id, id, WATCHER_AFTER_DELIVERED, 0, &batch,
                               error);
        if (r < 0)
            return r;
        r = add_events(batch, events, error);
        if (r < 0)
            return r;
        if (json_array_size(json_object_get(batch, "data")) < FULL_BATCH_EVENTS_MIN)
            break;
    }
    return connect_reply(call, json_pack("{s:O}", "events", events), error);
}

int envd_remove_watcher(Call *call, Error *error) {
    char id[NAME_LENGTH_MAX + 1];

    int r = read_watcher_id(call, id, error);
    if (r < 0)
        return r;
    r = access_connect(call, error);
    if (r < 0)
        return r;
    r = client_stop_watcher(&call->request.target.connection, id, error);
    if (r < 0)
        return r;
    return connect_reply(call, json_object(), error);
}
