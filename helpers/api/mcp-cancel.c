/* Carries a cancellation between two processes of the API, as a connection to an abstract Unix socket. Such a
 * socket has no file, so a process that is killed leaves nothing behind. */
#include "mcp-cancel.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "process.h"
#include "text-hash.h"
#include "unix-socket.h"

#define BACKLOG 16

static int make_socket(const char *session, const json_t *id, struct sockaddr_un *ret_address) {
    auto_free char *id_text = json_dumps(id, JSON_ENCODE_ANY);
    if (!id_text)
        return -ENOMEM;

    /* Every user of the host can list these names, so they must not give the session away. */
    *ret_address = (struct sockaddr_un){.sun_family = AF_UNIX};
    snprintf(ret_address->sun_path + 1, sizeof ret_address->sun_path - 1, "sbx-api/mcp-call/%s",
             hash_texts(session, id_text).text);
    return posix_result(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

int mcp_cancel_listen(const char *session, const json_t *id) {
    struct sockaddr_un address;

    auto_close int fd = make_socket(session, id, &address);
    if (fd < 0)
        return fd;
    if (bind(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return -errno;
    if (listen(fd, BACKLOG) < 0)
        return -errno;
    return take_fd(&fd);
}

bool mcp_cancel_receive(int listener) {
    uid_t sender;

    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0)
        return false;
    /* An abstract socket has no permissions, so any user of the host can connect to it. */
    bool is_the_api = socket_peer_uid(fd, &sender) >= 0 && sender == geteuid();

    /* A stranger can make close() block, by passing a socket that lingers. */
    process_guard_begin();
    close(fd);
    process_guard_end();
    return is_the_api;
}

void mcp_cancel_send(const char *session, const json_t *id) {
    struct sockaddr_un address;

    auto_close int fd = make_socket(session, id, &address);
    if (fd >= 0)
        (void)connect(fd, (struct sockaddr *)&address, sizeof address);
}
