#include "dispatch.h"

#include <poll.h>

#include "ask-config.h"
#include "held-files.h"
#include "image-name-request.h"
#include "message.h"
#include "network-request.h"
#include "pool.h"
#include "port-request.h"
#include "sleep-requests.h"
#include "snapshot-import.h"
#include "snapshot-requests.h"
#include "unit-requests.h"
#include "volume-requests.h"

#define REQUEST_TIMEOUT_MS 10000

static int request_asset(Request *request, Error *error) {
    return ask_config("asset", request->body, &request->answer, error);
}

static int request_open_volume(Request *request, Error *error) {
    return ask_config_for_file("open_volume", request->body, &request->answer, &request->reply_fd, error);
}

/* This gives a caller no new power, because members also give way to any start that needs their room. */
static int request_drain_pool(Request *request, Error *error) {
    return pool_drain(error);
}

static int request_trim_pool(Request *request, Error *error) {
    request->trim_pool = true;
    return 0;
}

static const struct {
    const char *verb;
    int (*handler)(Request *, Error *);
} handlers[] = {
    {"start", request_start},
    {"resume", request_resume},
    {"stop", request_stop},
    {"open", request_open_run},
    {"keep", request_keep},
    {"snapshots", request_snapshots},
    {"remove", request_remove},
    {"import", request_import},
    {"room", request_room},
    {"storage", request_storage},
    {"network", request_network},
    {"rollback", request_resume},
    {"sleep", request_sleep},
    {"expire", request_expire},
    {"remove_for", request_remove},
    {"port", request_port},
    {"listen", request_listen},
    {"import_image", request_import},
    {"remove_image", request_remove},
    {"name_image", request_name_image},
    {"create_volume", request_create_volume},
    {"remove_volume", request_remove_volume},
    {"open_volume", request_open_volume},
    {"import_with_volumes", request_import},
    {"asset", request_asset},
    {"drain_pool", request_drain_pool},
    {"trim_pool", request_trim_pool},
};

static int dispatch(Request *request, Error *error) {
    const char *verb = json_get_text(request->body, "request", "");

    int r = message_check_version(request->body, error);
    if (r < 0)
        return r;
    r = request_set_name(request, json_get_text(request->body, "name", NULL), error);
    if (r < 0)
        return r;
    for (size_t i = 0; i < COUNT_OF(handlers); i++)
        if (str_equal(verb, handlers[i].verb))
            return handlers[i].handler(request, error);
    error_set(error, EINVAL, "unknown request");
    return error_reason(error, EINVAL, "bad_request");
}

static int receive(Request *request, json_t **ret_body, Error *error) {
    int r = -ETIMEDOUT;

    if (poll(&(struct pollfd){request->connection, POLLIN, 0}, 1, REQUEST_TIMEOUT_MS) > 0)
        r = datagram_receive(request->connection, ret_body, &request->received_fd);
    if (r >= 0)
        return 0;
    error_system(error, r, "cannot read the request");
    return error_reason(error, r, "bad_request");
}

void serve_request(int connection, uid_t caller, int answered) {
    Request request = REQUEST_NONE;
    auto_json json_t *body = NULL;
    Error error = {0};

    request.connection = connection;
    request.caller = caller;
    int r = receive(&request, &body, &error);
    request.body = body;
    /* This replaces whatever the caller claims, for the requests that sbx-launch-config gets to see. */
    if (r >= 0 && json_object_set_new(body, "caller", json_integer(caller)) < 0)
        r = error_oom(&error);
    if (r >= 0)
        r = dispatch(&request, &error);
    /* systemd's job may go on, so the caller must hear the same as if this process had died. */
    if (r == -ENOLINK)
        error_reason(&error, r, "unresponsive");
    held_files_announce();
    (void)!write(answered, &(pid_t){getpid()}, sizeof(pid_t));
    if (r < 0)
        (void)datagram_send(connection, message_from_error(&error), -1);
    else
        request_reply(&request);

    json_decref(request.answer);
    fd_close(&request.reply_fd);
    fd_close(&request.received_fd);
    close(connection);
    held_files_free();
    if (request.refill_pool)
        pool_refill(&request);
    if (request.trim_pool)
        pool_trim(body);
}
