/* The other end of a connection that a listener has accepted. */
#include "peer.h"

#include <netdb.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/epoll.h>

#include "unix-socket.h"

#define LINGER (2 * SECOND)

int peer_identify(int socket, Peer *peer) {
    struct sockaddr *address = (struct sockaddr *)&peer->address;

    peer->address_size = sizeof peer->address;
    if (getpeername(socket, address, &peer->address_size) < 0)
        return -errno;
    peer->is_unix = peer->address.ss_family == AF_UNIX;
    if (!peer->is_unix) {
        (void)getnameinfo(address, peer->address_size, peer->name, sizeof peer->name, NULL, 0,
                          NI_NUMERICHOST);
        return 0;
    }

    int r = socket_peer_uid(socket, &peer->uid);
    if (r < 0)
        return r;
    snprintf(peer->name, sizeof peer->name, "uid %u", peer->uid);
    return 0;
}

uint64_t peer_origin(int socket) {
    Peer peer = {0};
    uint64_t origin = 0;

    if (peer_identify(socket, &peer) < 0 || peer.is_unix)
        return peer.uid;
    if (peer.address.ss_family == AF_INET)
        return ((const struct sockaddr_in *)&peer.address)->sin_addr.s_addr;

    /* One IPv6 host can use every address of its network. A mapped IPv4 address is in the second half. */
    const struct in6_addr *ipv6 = &((const struct sockaddr_in6 *)&peer.address)->sin6_addr;
    size_t offset = IN6_IS_ADDR_V4MAPPED(ipv6) ? sizeof origin : 0;
    memcpy(&origin, ipv6->s6_addr + offset, sizeof origin);
    return origin;
}

static bool is_loopback(const struct sockaddr_storage *address) {
    if (address->ss_family == AF_INET) {
        const struct sockaddr_in *ipv4 = (const struct sockaddr_in *)address;
        return ntohl(ipv4->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    }
    if (address->ss_family != AF_INET6)
        return false;

    const struct in6_addr *ipv6 = &((const struct sockaddr_in6 *)address)->sin6_addr;
    if (IN6_IS_ADDR_V4MAPPED(ipv6))
        return ipv6->s6_addr[12] == IN_LOOPBACKNET;
    return IN6_IS_ADDR_LOOPBACK(ipv6);
}

bool peer_is_exposed(const Peer *peer, bool uses_tls) {
    if (peer->is_unix || uses_tls)
        return false;
    return !is_loopback(&peer->address);
}

int peer_watch_for_hangup(int socket) {
    auto_close int epoll = epoll_create1(EPOLL_CLOEXEC);
    if (epoll < 0)
        return -errno;
    if (epoll_ctl(epoll, EPOLL_CTL_ADD, socket, &(struct epoll_event){.events = EPOLLRDHUP}) < 0)
        return -errno;
    return take_fd(&epoll);
}

void peer_linger(int socket) {
    usec_t deadline = now(CLOCK_MONOTONIC) + LINGER;
    char block[64 * KIB];

    (void)shutdown(socket, SHUT_WR);
    while (now(CLOCK_MONOTONIC) < deadline) {
        if (poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, LINGER / MSEC) <= 0)
            return;
        if (read(socket, block, sizeof block) <= 0)
            return;
    }
}
