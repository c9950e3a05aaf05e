/* Changes to network devices, their addresses and their routes. `routing` is a NETLINK_ROUTE socket, whose
 * namespace is the one that is changed. All return a negative errno on failure. */
#pragma once

#include <net/if.h>

#include "netlink.h"
#include "network.h"

/* The device group of a link whose job the admin has let into a private range. */
#define GROUP_OPENED 0x736278
/* This protocol number marks a route as sbx's. No routing daemon uses it. */
#define ROUTE_PROTOCOL 115

/* Makes NETWORK_TAP, with an open descriptor of /dev/net/tun. */
int device_make_tap(int tun, uid_t owner);
/* Makes a job's link: a veth pair with one end on the host, and NETWORK_UPLINK in `namespace`. Returns
 * -EEXIST if the subnet is taken. */
int device_make_link(Netlink *host, uint32_t subnet, int namespace, bool opened, const char *alias);
/* Puts the host's end of a job's link into GROUP_OPENED, or takes it out. */
int device_mark_link(Netlink *host, uint32_t subnet, bool opened);
/* Brings a device up or down. Unless `subnet` is 0, the device also gets that subnet's hardware address. */
int device_set_up(Netlink *routing, unsigned index, bool up, uint32_t subnet);
int device_delete(Netlink *routing, unsigned index);
/* An address without a peer is given with itself as the peer. */
int device_add_address(Netlink *routing, unsigned index, uint32_t address, uint32_t peer);
/* `gateway` may be 0. It is no error if the route exists. */
int device_add_route(Netlink *routing, unsigned index, Range to, uint32_t gateway);
/* Limits the rate at which the device sends. */
int device_limit_rate(Netlink *routing, unsigned index, uint64_t bytes_each_second);

/* These two write sysctls in the caller's own namespace. */
int device_set_forwarding(const char *device, bool on);
int device_disable_ipv6(const char *device);
