/* The request is written by hand, because linking libcurl would slow the start of every verb of sbxctl. In
 * HTTP/1.0 the reply is simply everything up to the end of the connection. */
#include "client-api.h"

#include <sys/socket.h>

#include "file.h"
#include "paths.h"
#include "text.h"
#include "unix-socket.h"

/* This covers starting the API on a busy host. */
#define API_TIMEOUT (20 * SECOND)
#define REPLY_MAX MIB

static char *compose_request(const char *path, const json_t *body) {
    if (!body)
        return text_format("GET %s HTTP/1.0\r\nHost: localhost\r\n\r\n", path);

    auto_free char *text = json_dumps(body, JSON_COMPACT);
    if (!text)
        return NULL;
    return text_format("POST %s HTTP/1.0\r\nHost: localhost\r\n"
                       "Content-Type: application/json\r\nContent-Length: %zu\r\n\r\n%s",
                       path, strlen(text), text);
}

static int exchange(const char *request, char **ret_reply) {
    struct timeval patience = {.tv_sec = API_TIMEOUT / SECOND};

    auto_close int fd = socket_connect(SBX_LOCAL_SOCKET, SOCK_STREAM, API_TIMEOUT);
    if (fd < 0)
        return fd;
    if (setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) < 0)
        return -errno;
    int r = write_all(fd, request, strlen(request));
    if (r < 0)
        return r;
    return fd_read_all(fd, REPLY_MAX, ret_reply, NULL);
}

int client_ask_api(const char *path, const json_t *body, const char *member, json_t **ret, Error *error) {
    auto_free char *request = compose_request(path, body), *text = NULL;
    auto_json json_t *reply = NULL;

    if (!request)
        return error_oom(error);
    int r = exchange(request, &text);
    if (r < 0)
        return error_system(error, r == -EAGAIN ? -ETIMEDOUT : r, "sbx-api did not answer");
    const char *content = strstr(text ?: "", "\r\n\r\n");
    if (content)
        (void)json_parse_object(content, strlen(content), &reply);

    json_t *answer = json_object_get(reply, member);
    if (!answer)
        return error_set(error, EREMOTE, "sbx-api refused: %s",
                         json_get_text(json_object_get(reply, "error"), "message", "its reply is malformed"));
    *ret = json_incref(answer);
    return 0;
}
