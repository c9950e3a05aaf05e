/* sbx-launch-config parses sbx.conf and callers' settings for sbx-launch, so that root need not.
 *
 * sbx-disk uses a child for such work. sbx-launch cannot, because its unit has no capability to change a uid.
 * Only root can connect here, and a question takes well under a millisecond, so one process answers them in
 * turn. */
#include <poll.h>
#include <sys/socket.h>

#include <systemd/sd-daemon.h>

#include "confine.h"
#include "message.h"
#include "pool-questions.h"
#include "questions.h"

#define IDLE_EXIT_MS 60000
#define QUESTION_TIMEOUT_MS 10000

static bool wait_readable(int fd, int timeout_ms) {
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, timeout_ms) > 0;
}

static int receive(int connection, json_t **ret, Error *error) {
    int r = -ETIMEDOUT;

    if (wait_readable(connection, QUESTION_TIMEOUT_MS))
        r = datagram_receive(connection, ret, NULL);
    if (r >= 0)
        return 0;
    error_system(error, r, "cannot read the request");
    return error_reason(error, r, "bad_request");
}

static void serve(int connection) {
    auto_json json_t *message = NULL;
    auto_json json_t *answer = json_object();
    auto_close int file = -1;
    Error error = {0};

    int r = receive(connection, &message, &error);
    if (r >= 0)
        r = answer_question(json_get_text(message, "question", ""), json_object_get(message, "request"),
                            answer, &file, &error);
    (void)datagram_send(connection, r < 0 ? message_from_error(&error) : TAKE(answer), file);
}

int main(void) {
    if (sd_listen_fds(1) != 1) {
        say("this is started by sbx-launch-config.socket; see sbx-launch(8)");
        return EXIT_FAILURE;
    }
    assert_unprivileged();
    while (wait_readable(SD_LISTEN_FDS_START, (int)MAX(pool_demand_time_left() / MSEC, IDLE_EXIT_MS))) {
        auto_close int connection = accept4(SD_LISTEN_FDS_START, NULL, NULL, SOCK_CLOEXEC);
        if (connection >= 0)
            serve(connection);
    }
    return EXIT_SUCCESS;
}
