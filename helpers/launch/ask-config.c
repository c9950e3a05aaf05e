#include "ask-config.h"

#include <poll.h>
#include <sys/socket.h>

#include "message.h"
#include "paths.h"
#include "unix-socket.h"

/* This covers starting the service on a busy host. Some questions are asked under the admission lock, so a
 * service that hangs delays other starts by this much. */
#define ANSWER_TIMEOUT (20 * SECOND)

static int exchange(const char *question, const json_t *request, json_t **ret_answer, int *ret_fd) {
    auto_close int fd = socket_connect(SBX_LAUNCH_CONFIG_SOCKET, SOCK_SEQPACKET, ANSWER_TIMEOUT);
    if (fd < 0)
        return fd;
    int r = datagram_send(fd, json_pack("{s:s,s:O*}", "question", question, "request", request), -1);
    if (r < 0)
        return r;
    if (poll(&(struct pollfd){fd, POLLIN, 0}, 1, ANSWER_TIMEOUT / MSEC) <= 0)
        return -ETIMEDOUT;
    return datagram_receive(fd, ret_answer, ret_fd);
}

int ask_config_for_file(const char *question, const json_t *request, json_t **ret_answer, int *ret_fd,
                        Error *error) {
    int r = exchange(question, request, ret_answer, ret_fd);

    /* The service may have been killed. A question changes nothing, so it is safe to ask again. */
    if (r == -ECONNRESET || r == -EPIPE)
        r = exchange(question, request, ret_answer, ret_fd);
    if (r < 0)
        return error_system(error, r, "sbx-launch-config.service did not answer");
    return message_to_error(*ret_answer, error);
}

int ask_config(const char *question, const json_t *request, json_t **ret_answer, Error *error) {
    return ask_config_for_file(question, request, ret_answer, NULL, error);
}
