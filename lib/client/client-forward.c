#include "client-forward.h"

#include <netdb.h>

#include "client-launch.h"
#include "client-listen.h"
#include "client-port.h"
#include "format.h"

static int bind_and_listen(const struct addrinfo *address) {
    auto_close int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    (void)setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (address->ai_family == AF_INET6)
        (void)setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){1}, sizeof(int));
    if (bind(fd, address->ai_addr, address->ai_addrlen) < 0)
        return -errno;
    if (listen(fd, SOMAXCONN) < 0)
        return -errno;
    return take_fd(&fd);
}

int forward_listen(HostAddress address, uint16_t *port) {
    struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found;
    /* The port is at the same place in both kinds of address. */
    struct sockaddr_in6 bound = {0};

    char *without_brackets = address.text + strspn(address.text, "[");
    without_brackets[strcspn(without_brackets, "]")] = '\0';
    if (getaddrinfo(without_brackets, format_count(*port).text, &hints, &found) != 0)
        return -EADDRNOTAVAIL;
    auto_close int fd = bind_and_listen(found);
    freeaddrinfo(found);
    if (fd < 0)
        return fd;

    if (getsockname(fd, (struct sockaddr *)&bound, &(socklen_t){sizeof bound}) < 0)
        return -errno;
    *port = ntohs(bound.sin6_port);
    return take_fd(&fd);
}

static int forward_connection(Connection *sandbox, int fd, uint16_t number, Error *error) {
    auto_port_connection PortConnection port = PORT_CONNECTION_NONE;

    int r = client_connect_served(sandbox, error);
    if (r < 0)
        return r;
    r = client_open_port(sandbox, number, &port, error);
    if (r < 0)
        return r;
    /* Resets are a part of ordinary traffic, and the peer is told of them. */
    (void)port_relay(&port, fd, error);
    return 0;
}

static void serve(Connection *sandbox, int fd, size_t listener_index, void *userdata) {
    const uint16_t *guest_port = userdata;
    Error error = {0};

    socket_reset_on_close(fd, true);
    int r = forward_connection(sandbox, fd, *guest_port, &error);
    if (r < 0 && r != -EINTR)
        say("a connection was refused: %s", client_explain(sandbox, r, &error).why.message);
}

int client_forward(Connection *connection, const int *listeners, size_t count, uint16_t guest_port,
                   Error *error) {
    return client_serve_listeners(connection, listeners, count, serve, &guest_port, error);
}
