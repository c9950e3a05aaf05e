/* The relay for a preview of a local user's sandbox.
 *
 * The relay first sends a reason of REASON_SIZE bytes, padded with NULs. If that is empty, the port's bytes
 * follow. After an orderly end of them the relay shuts down its sending side, and otherwise it closes. */
#include "client-preview.h"

#include <poll.h>
#include <pwd.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "client-launch.h"
#include "client-listen.h"
#include "client-port.h"
#include "file.h"
#include "process.h"
#include "unix-socket.h"

#define FRONT_USER "sbx-api"
#define REASON_SIZE sizeof((Error){0}.reason)
/* The relay may have to wake the sandbox before it answers. */
#define ANSWER_TIMEOUT (5 * MINUTE)

typedef struct RelayAddress {
    struct sockaddr_un address;
    socklen_t size;
} RelayAddress;

static RelayAddress relay_address(const char *id) {
    RelayAddress relay = {.address.sun_family = AF_UNIX};
    char *name = relay.address.sun_path + 1;

    snprintf(name, sizeof relay.address.sun_path - 1, "sbx/preview/%s", id);
    relay.size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name));
    return relay;
}

static bool has_peer(int fd, uid_t expected) {
    uid_t peer;

    return socket_peer_uid(fd, &peer) >= 0 && peer == expected;
}

int preview_relay_listen(const char *id, uint16_t port, PreviewRelay *relay, Error *error) {
    RelayAddress address = relay_address(id);

    const struct passwd *front = getpwnam(FRONT_USER);
    if (!front)
        return error_set(error, ENOENT, "this host has no user " FRONT_USER);
    relay->front_uid = front->pw_uid;
    relay->port = port;

    relay->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (relay->listener < 0)
        return error_system(error, errno, "cannot make the preview's socket");
    if (bind(relay->listener, (struct sockaddr *)&address.address, address.size) < 0)
        return error_system(error, errno, "cannot bind the preview's socket");
    if (listen(relay->listener, SOMAXCONN) < 0)
        return error_system(error, errno, "cannot listen on the preview's socket");
    return 0;
}

void preview_relay_done(PreviewRelay *relay) {
    fd_close(&relay->listener);
}

static int open_port(Connection *sandbox, uint16_t number, PortConnection *port, Error *error) {
    int r = client_connect_served(sandbox, error);
    if (r < 0)
        return r;
    return client_open_port(sandbox, number, port, error);
}

static const char *reason_of_failure(Connection *connection, int code, Error *error) {
    if (code != -ESHUTDOWN && !str_equal(error->reason, "paused"))
        return error->reason[0] ? error->reason : "host_error";
    (void)client_explain(connection, code, error);
    return connection->paused ? "sandbox_paused" : "sandbox_ended";
}

static void relay_request(Connection *sandbox, int fd, uint16_t number) {
    auto_port_connection PortConnection port = PORT_CONNECTION_NONE;
    char reason[REASON_SIZE] = "";
    Error error = {0};

    int r = open_port(sandbox, number, &port, &error);
    if (r < 0)
        snprintf(reason, sizeof reason, "%s", reason_of_failure(sandbox, r, &error));
    if (write_all(fd, reason, sizeof reason) < 0 || r < 0)
        return;
    if (port_relay(&port, fd, &error) < 0)
        return;

    /* Closing before the listener does would tell it that the connection was reset. */
    (void)shutdown(fd, SHUT_WR);
    (void)poll(&(struct pollfd){.fd = fd, .events = POLLRDHUP}, 1, -1);
}

static void serve(Connection *sandbox, int fd, size_t listener_index, void *userdata) {
    const PreviewRelay *relay = userdata;

    /* Every user can connect to an abstract socket. */
    if (!has_peer(fd, relay->front_uid)) {
        process_guard_begin();
        close(fd);
        return;
    }
    (void)signal(SIGPIPE, SIG_IGN);
    relay_request(sandbox, fd, relay->port);
}

int preview_relay_serve(PreviewRelay *relay, Connection *connection, Error *error) {
    return client_serve_listeners(connection, &relay->listener, 1, serve, relay, error);
}

static int refuse_for_relay(Error *error, const char *reason) {
    error_set(error, EREMOTE, "the owner's relay did not open the port");
    return error_reason(error, EREMOTE, reason);
}

static int await_answer(int fd, Error *error) {
    struct pollfd fds[] = {{fd, POLLIN, 0}, {client_interrupt_fd(), POLLIN, 0}};
    char reason[REASON_SIZE];

    if (poll(fds, COUNT_OF(fds), ANSWER_TIMEOUT / MSEC) <= 0)
        return refuse_for_relay(error, "unresponsive");
    if (fds[1].revents)
        return client_interrupted(error);
    if (read(fd, reason, sizeof reason) != sizeof reason)
        return refuse_for_relay(error, "preview_ended");
    reason[sizeof reason - 1] = '\0';
    return reason[0] ? refuse_for_relay(error, reason) : 0;
}

int preview_relay_connect(const char *id, uid_t owner, int *ret_stream, Error *error) {
    RelayAddress address = relay_address(id);

    auto_close int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return error_system(error, errno, "cannot make a socket");
    if (connect(fd, (struct sockaddr *)&address.address, address.size) < 0)
        return refuse_for_relay(error, errno == EAGAIN ? "busy" : "preview_ended");
    /* Once the relay has ended, any user can take its address. */
    if (!has_peer(fd, owner))
        return refuse_for_relay(error, "preview_ended");

    int r = await_answer(fd, error);
    if (r < 0)
        return r;
    *ret_stream = take_fd(&fd);
    return 0;
}

bool preview_relay_ended_in_order(int stream) {
    return poll(&(struct pollfd){.fd = stream}, 1, 0) == 0;
}
