/* Netlink sockets that carry one request at a time. */
#include "netlink.h"

#include <arpa/inet.h>
#include <fcntl.h>

#include <linux/netfilter/nfnetlink.h>

typedef union Replies {
    struct nlmsghdr first;
    char space[NETLINK_READ_SIZE];
} Replies;

int netlink_open(Netlink *netlink, int protocol, unsigned groups) {
    netlink->socket = mnl_socket_open2(protocol, SOCK_CLOEXEC);
    if (!netlink->socket)
        return -errno;
    return posix_result(mnl_socket_bind(netlink->socket, groups, MNL_SOCKET_AUTOPID));
}

int netlink_adopt(Netlink *netlink, int fd) {
    auto_close int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return -errno;
    netlink->socket = mnl_socket_fdopen(copy);
    if (!netlink->socket)
        return -errno;
    (void)take_fd(&copy);
    return posix_result(mnl_socket_bind(netlink->socket, 0, MNL_SOCKET_AUTOPID));
}

void netlink_close(Netlink *netlink) {
    if (netlink->socket)
        mnl_socket_close(TAKE(netlink->socket));
}

struct nlmsghdr *netlink_begin(Netlink *netlink, uint16_t type, uint16_t flags, const void *head,
                               size_t size) {
    memset(&netlink->request, 0, sizeof netlink->request);
    struct nlmsghdr *request = mnl_nlmsg_put_header(&netlink->request);

    request->nlmsg_type = type;
    request->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
    memcpy(mnl_nlmsg_put_extra_header(request, size), head, size);
    return request;
}

struct nlmsghdr *netlink_begin_netfilter(Netlink *netlink, unsigned subsystem, unsigned type, uint16_t flags,
                                         uint16_t resource) {
    struct nfgenmsg head = {AF_INET, NFNETLINK_V0, htons(resource)};
    return netlink_begin(netlink, (uint16_t)(subsystem << 8 | type), flags, &head, sizeof head);
}

/* Clears the flag that marks a dump as interrupted, and returns whether any message had it. libmnl would stop
 * at that flag, and leave the rest of the dump in the socket. */
static bool clear_interruptions(Replies *replies, ssize_t size) {
    bool interrupted = false;

    for (struct nlmsghdr *reply = &replies->first; NLMSG_OK(reply, size); reply = NLMSG_NEXT(reply, size)) {
        if (reply->nlmsg_flags & NLM_F_DUMP_INTR)
            interrupted = true;
        reply->nlmsg_flags &= (uint16_t)~NLM_F_DUMP_INTR;
    }
    return interrupted;
}

int netlink_finish(Netlink *netlink, mnl_cb_t each, void *userdata) {
    Replies replies;
    bool interrupted = false;

    if (mnl_socket_sendto(netlink->socket, &netlink->request, netlink->request.header.nlmsg_len) < 0)
        return -errno;
    for (;;) {
        ssize_t size = mnl_socket_recvfrom(netlink->socket, &replies, sizeof replies);
        if (size < 0)
            return -errno;
        if (clear_interruptions(&replies, size))
            interrupted = true;
        int r = mnl_cb_run(&replies, (size_t)size, 0, 0, each, userdata);
        if (r == MNL_CB_ERROR)
            return -errno;
        if (r == MNL_CB_STOP)
            return interrupted ? 1 : 0;
    }
}

void netlink_drain(int fd, unsigned most, mnl_cb_t each, void *userdata) {
    Replies replies;

    for (unsigned i = 0; i < most; i++) {
        ssize_t size = recv(fd, &replies, sizeof replies, MSG_DONTWAIT);
        /* ENOBUFS only says that the kernel has dropped some messages. There may be more to read. */
        if (size < 0 && errno != ENOBUFS)
            break;
        if (size > 0 && each)
            (void)mnl_cb_run(&replies, (size_t)size, 0, 0, each, userdata);
    }
}

const struct nlattr *netlink_attribute(const struct nlmsghdr *message, size_t head_size, uint16_t type) {
    const struct nlattr *attribute;

    mnl_attr_for_each (attribute, message, head_size)
        if (mnl_attr_get_type(attribute) == type)
            return attribute;
    return NULL;
}

const struct nlattr *netlink_nested(const struct nlattr *nest, uint16_t type) {
    const struct nlattr *attribute;

    if (!nest)
        return NULL;
    mnl_attr_for_each_nested (attribute, nest)
        if (mnl_attr_get_type(attribute) == type)
            return attribute;
    return NULL;
}

static bool has_type(const struct nlattr *attribute, enum mnl_attr_data_type type) {
    if (!attribute)
        return false;
    return mnl_attr_validate(attribute, type) == 0;
}

uint32_t netlink_u32(const struct nlattr *attribute) {
    if (!has_type(attribute, MNL_TYPE_U32))
        return 0;
    return mnl_attr_get_u32(attribute);
}

const char *netlink_text(const struct nlattr *attribute) {
    if (!has_type(attribute, MNL_TYPE_NUL_STRING))
        return "";
    return mnl_attr_get_str(attribute);
}
