/* Netlink sockets that carry one request at a time, built on libmnl. */
#pragma once

#include <libmnl/libmnl.h>

#include "base.h"

/* The kernel returns no more than this in one read. */
#define NETLINK_READ_SIZE (32 * KIB)

typedef struct Netlink {
    struct mnl_socket *socket;
    union {
        struct nlmsghdr header;
        char space[1024];
    } request;
} Netlink;

#define auto_netlink ON_EXIT(netlink_close)

/* The socket stays in the network namespace in which it was opened. `groups` is a mask of the multicast
 * groups to listen to. */
int netlink_open(Netlink *netlink, int protocol, unsigned groups);
/* As netlink_open(), but uses a copy of a socket that was opened elsewhere and is not yet bound. */
int netlink_adopt(Netlink *netlink, int fd);
void netlink_close(Netlink *netlink);

/* Starts the next request with its protocol's header. Add attributes to the message that it returns. */
struct nlmsghdr *netlink_begin(Netlink *netlink, uint16_t type, uint16_t flags, const void *head,
                               size_t size);
/* As netlink_begin(), for netfilter, whose requests all have the same header. */
struct nlmsghdr *netlink_begin_netfilter(Netlink *netlink, unsigned subsystem, unsigned type, uint16_t flags,
                                         uint16_t resource);
/* Sends the request and waits for the answer. `each` gets the messages of a dump, and may be NULL. Returns 1
 * if the kernel's state changed during a dump, which may then lack an entry. */
int netlink_finish(Netlink *netlink, mnl_cb_t each, void *userdata);

/* Passes the messages that have arrived on a netlink socket to `each`, which may be NULL. Stops after `most`
 * reads. */
void netlink_drain(int fd, unsigned most, mnl_cb_t each, void *userdata);

/* These two return NULL for an attribute that is absent. `nest` may be NULL, so calls can be chained. */
const struct nlattr *netlink_attribute(const struct nlmsghdr *message, size_t head_size, uint16_t type);
const struct nlattr *netlink_nested(const struct nlattr *nest, uint16_t type);
/* Returns the number in the byte order in which it is stored, or 0 if it is absent or malformed. */
uint32_t netlink_u32(const struct nlattr *attribute);
/* Returns "" if the attribute is absent or malformed. */
const char *netlink_text(const struct nlattr *attribute);
