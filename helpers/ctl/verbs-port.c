/* The verb forward, which leads a local port to a port in a sandbox until it is interrupted. */
#include "verbs-port.h"

#include <netdb.h>

#include "client-feature.h"
#include "client-launch.h"
#include "client-listen.h"
#include "client-port.h"
#include "format.h"
#include "port-mapping.h"
#include "verb-errors.h"
#include "verb-output.h"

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

/* A `*port` of 0 is replaced by the port that the kernel has chosen. */
static int listen_on(HostAddress address, uint16_t *port) {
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

static int cannot_listen(const PortMapping *mapping, int code, Error *error) {
    return verb_error(error, EINVAL, code == -EADDRINUSE ? "port_in_use" : "bad_request",
                      "cannot listen on %s: %s; name another local port, or write 0:%u for any free one",
                      format_host_side(mapping).text, strerror(-code), mapping->guest_port);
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
    const PortMapping *mapping = userdata;
    Error error = {0};

    socket_reset_on_close(fd, true);
    int r = forward_connection(sandbox, fd, mapping->guest_port, &error);
    if (r < 0 && r != -EINTR)
        say("a connection was refused: %s", client_explain(sandbox, r, &error).why.message);
}

/* A sandbox that is paused is left so. If it is too old, each connection will say that. */
static int check_sandbox(Connection *connection, Error *error) {
    Error failure = {0};

    int r = client_check_exists(connection, error);
    if (r < 0)
        return r;
    if (client_connect(connection, &failure) >= 0)
        r = client_require_feature(connection, LINK_FEATURE_PORTS, &failure);
    link_done(&connection->link);
    if (!str_equal(failure.reason, "old_agent"))
        return 0;
    *error = failure;
    return r;
}

static int announce(const Options *options, const char *name, const PortMapping *mapping) {
    auto_json json_t *forward = json_pack("{s:s,s:s,s:i,s:i}", "name", name, "address", mapping->address.text,
                                          "host_port", mapping->host_port, "guest_port", mapping->guest_port);

    int code = options->json ? print_json(forward) : print_line(format_host_side(mapping).text);
    if (fflush(stdout) != 0)
        return EXIT_SBX_FAILED;
    if (!options->json && isatty(STDERR_FILENO))
        say("forwarding it to port %u of %s; Ctrl-C ends that", mapping->guest_port, name);
    return code;
}

int verb_forward(const Options *options, Connection *connection, Error *error) {
    PortMapping mapping;

    int r = parse_forwarded_port(options->operands[1], &mapping, error);
    if (r < 0) {
        error_prefix(error, r, "%.64s", options->operands[1]);
        return error_reason(error, r, "bad_request");
    }
    r = client_name(connection, options->operands[0], error);
    if (r < 0)
        return r;
    r = check_sandbox(connection, error);
    if (r < 0)
        return r;

    auto_close int listener = listen_on(mapping.address, &mapping.host_port);
    if (listener < 0)
        return cannot_listen(&mapping, listener, error);
    /* Some programs take "localhost" to mean ::1 alone. The host may have no IPv6. */
    auto_close int second = -1;
    if (str_equal(mapping.address.text, "127.0.0.1"))
        second = listen_on((HostAddress){"[::1]"}, &mapping.host_port);

    int code = announce(options, connection->name, &mapping);
    if (code != 0)
        return code;
    r = client_serve_listeners(connection, (int[]){listener, second}, second >= 0 ? 2 : 1, serve, &mapping,
                               error);
    /* An interrupt is the ordinary way to end it. */
    return r == -EINTR ? 0 : r;
}
