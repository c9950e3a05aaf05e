/* Changes to network devices, their addresses and their routes. */
#include "net-device.h"

#include <arpa/inet.h>
#include <sys/ioctl.h>

#include "file.h"

#include <linux/if_tun.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <linux/veth.h>

/* A rate limiter queues a tenth of a second's traffic, within these bounds. The lower one leaves room for
 * packets of the largest size. */
#define QUEUE_MIN (128 * KIB)
#define QUEUE_MAX (16 * MIB)

/* The device is persistent and belongs to the VMM's uid, so that the VMM can attach with no capability. */
int device_make_tap(int tun, uid_t owner) {
    struct ifreq request = {.ifr_name = NETWORK_TAP, .ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR};

    if (ioctl(tun, TUNSETIFF, &request) < 0)
        return -errno;
    if (ioctl(tun, TUNSETOWNER, (unsigned long)owner) < 0)
        return -errno;
    return posix_result(ioctl(tun, TUNSETPERSIST, 1UL));
}

static void put_hardware_address(struct nlmsghdr *request, uint32_t subnet) {
    uint8_t address[6];

    subnet_hardware_address(subnet, address);
    mnl_attr_put(request, IFLA_ADDRESS, sizeof address, address);
}

/* Describes one end of a veth pair. It gets one queue, because by default it would get one for every CPU,
 * each with its own files in sysfs. */
static void put_end(struct nlmsghdr *request, const char *name, uint32_t subnet) {
    mnl_attr_put_strz(request, IFLA_IFNAME, name);
    mnl_attr_put_u32(request, IFLA_NUM_TX_QUEUES, 1);
    mnl_attr_put_u32(request, IFLA_NUM_RX_QUEUES, 1);
    put_hardware_address(request, subnet);
}

static void name_link(uint32_t subnet, char ret[static IF_NAMESIZE]) {
    snprintf(ret, IF_NAMESIZE, NETWORK_LINK_PREFIX "%08" PRIx32, subnet);
}

int device_make_link(Netlink *host, uint32_t subnet, int namespace, bool opened, const char *alias) {
    const struct ifinfomsg head = {.ifi_flags = IFF_NOARP, .ifi_change = IFF_NOARP};
    struct nlmsghdr *request =
        netlink_begin(host, RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL, &head, sizeof head);
    char name[IF_NAMESIZE];

    name_link(subnet, name);
    put_end(request, name, subnet);
    mnl_attr_put_u32(request, IFLA_GROUP, opened ? GROUP_OPENED : 0);
    struct nlattr *info = mnl_attr_nest_start(request, IFLA_LINKINFO);
    mnl_attr_put_strz(request, IFLA_INFO_KIND, "veth");
    struct nlattr *data = mnl_attr_nest_start(request, IFLA_INFO_DATA);
    struct nlattr *peer = mnl_attr_nest_start(request, VETH_INFO_PEER);
    memcpy(mnl_nlmsg_put_extra_header(request, sizeof head), &head, sizeof head);
    put_end(request, NETWORK_UPLINK, subnet);
    mnl_attr_put_u32(request, IFLA_NET_NS_FD, (uint32_t) namespace);
    mnl_attr_nest_end(request, peer);
    mnl_attr_nest_end(request, data);
    mnl_attr_nest_end(request, info);
    int r = netlink_finish(host, NULL, NULL);
    if (r < 0)
        return r;

    request = netlink_begin(host, RTM_SETLINK, 0, &head, sizeof head);
    mnl_attr_put_strz(request, IFLA_IFNAME, name);
    mnl_attr_put_str(request, IFLA_IFALIAS, alias);
    return netlink_finish(host, NULL, NULL);
}

int device_mark_link(Netlink *host, uint32_t subnet, bool opened) {
    const struct ifinfomsg head = {0};
    struct nlmsghdr *request = netlink_begin(host, RTM_SETLINK, 0, &head, sizeof head);
    char name[IF_NAMESIZE];

    name_link(subnet, name);
    mnl_attr_put_strz(request, IFLA_IFNAME, name);
    mnl_attr_put_u32(request, IFLA_GROUP, opened ? GROUP_OPENED : 0);
    return netlink_finish(host, NULL, NULL);
}

int device_set_up(Netlink *routing, unsigned index, bool up, uint32_t subnet) {
    struct ifinfomsg head = {.ifi_index = (int)index,
                             .ifi_flags = IFF_NOARP | (up ? IFF_UP : 0),
                             .ifi_change = IFF_NOARP | IFF_UP};
    struct nlmsghdr *request = netlink_begin(routing, RTM_SETLINK, 0, &head, sizeof head);

    if (subnet)
        put_hardware_address(request, subnet);
    return netlink_finish(routing, NULL, NULL);
}

int device_delete(Netlink *routing, unsigned index) {
    netlink_begin(routing, RTM_DELLINK, 0, &(struct ifinfomsg){.ifi_index = (int)index},
                  sizeof(struct ifinfomsg));
    return netlink_finish(routing, NULL, NULL);
}

int device_add_address(Netlink *routing, unsigned index, uint32_t address, uint32_t peer) {
    /* An address without a peer has host scope, so that it is never the source of a packet that leaves. */
    struct ifaddrmsg head = {.ifa_family = AF_INET,
                             .ifa_scope = address == peer ? RT_SCOPE_HOST : RT_SCOPE_UNIVERSE,
                             .ifa_prefixlen = 32,
                             .ifa_index = index};
    struct nlmsghdr *request =
        netlink_begin(routing, RTM_NEWADDR, NLM_F_CREATE | NLM_F_EXCL, &head, sizeof head);

    mnl_attr_put_u32(request, IFA_LOCAL, htonl(address));
    mnl_attr_put_u32(request, IFA_ADDRESS, htonl(peer));
    return netlink_finish(routing, NULL, NULL);
}

int device_add_route(Netlink *routing, unsigned index, Range to, uint32_t gateway) {
    struct rtmsg head = {
        .rtm_family = AF_INET,
        .rtm_dst_len = (uint8_t)to.prefix,
        .rtm_table = RT_TABLE_MAIN,
        .rtm_protocol = ROUTE_PROTOCOL,
        .rtm_scope = gateway ? RT_SCOPE_UNIVERSE : RT_SCOPE_LINK,
        .rtm_type = RTN_UNICAST,
        .rtm_flags = gateway ? RTNH_F_ONLINK : 0,
    };
    struct nlmsghdr *request = netlink_begin(routing, RTM_NEWROUTE, NLM_F_CREATE, &head, sizeof head);

    mnl_attr_put_u32(request, RTA_DST, htonl(to.address));
    mnl_attr_put_u32(request, RTA_OIF, index);
    if (gateway)
        mnl_attr_put_u32(request, RTA_GATEWAY, htonl(gateway));
    int r = netlink_finish(routing, NULL, NULL);
    return r == -EEXIST ? 0 : r;
}

int device_limit_rate(Netlink *routing, unsigned index, uint64_t bytes_each_second) {
    struct tcmsg head = {.tcm_ifindex = (int)index, .tcm_parent = TC_H_ROOT};
    struct tc_tbf_qopt bucket = {
        .rate = {.linklayer = TC_LINKLAYER_ETHERNET, .rate = (uint32_t)MIN(bytes_each_second, UINT32_MAX)},
        .limit = (uint32_t)MIN(MAX(bytes_each_second / 10, QUEUE_MIN), QUEUE_MAX),
    };
    struct nlmsghdr *request =
        netlink_begin(routing, RTM_NEWQDISC, NLM_F_CREATE | NLM_F_EXCL, &head, sizeof head);

    mnl_attr_put_strz(request, TCA_KIND, "tbf");
    struct nlattr *options = mnl_attr_nest_start(request, TCA_OPTIONS);
    mnl_attr_put(request, TCA_TBF_PARMS, sizeof bucket, &bucket);
    mnl_attr_put_u64(request, TCA_TBF_RATE64, bytes_each_second);
    mnl_attr_put_u32(request, TCA_TBF_BURST, bucket.rate.rate);
    mnl_attr_nest_end(request, options);
    return netlink_finish(routing, NULL, NULL);
}

static int write_sysctl(const char *family, const char *device, const char *key, const char *value) {
    char path[96];

    snprintf(path, sizeof path, "/proc/sys/net/%s/conf/%s/%s", family, device, key);
    return file_write(AT_FDCWD, path, value);
}

int device_set_forwarding(const char *device, bool on) {
    return write_sysctl("ipv4", device, "forwarding", on ? "1" : "0");
}

int device_disable_ipv6(const char *device) {
    int r = write_sysctl("ipv6", device, "disable_ipv6", "1");
    /* A kernel without IPv6 has no such file. */
    return r == -ENOENT ? 0 : r;
}
