/* Lists and deletes tracked connections, over netlink. */
#include "conntrack.h"

#include <arpa/inet.h>

#include "host-survey.h"
#include "subnet.h"

#include <linux/netfilter/nf_conntrack_tcp.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_conntrack.h>

/* The kernel's CTA_FILTER_FLAG_CTA_IP_SRC, which is in no header that it exports. */
#define FILTER_BY_SOURCE 1U

typedef struct Search {
    ConnectionTest test;
    void *userdata;
    Netlink deleter;
} Search;

typedef struct EndedJobs {
    Range sources;
    const Buffer *spared;
} EndedJobs;

static void copy_attribute(struct nlmsghdr *request, const struct nlattr *attribute) {
    if (attribute)
        mnl_attr_put(request, attribute->nla_type, mnl_attr_get_payload_len(attribute),
                     mnl_attr_get_payload(attribute));
}

static const struct nlattr *attribute_of(const struct nlmsghdr *message, uint16_t type) {
    return netlink_attribute(message, sizeof(struct nfgenmsg), type);
}

static uint32_t address_in(const struct nlattr *tuple, uint16_t type) {
    return ntohl(netlink_u32(netlink_nested(netlink_nested(tuple, CTA_TUPLE_IP), type)));
}

static uint16_t port_in(const struct nlattr *tuple, uint16_t type) {
    const struct nlattr *port = netlink_nested(netlink_nested(tuple, CTA_TUPLE_PROTO), type);

    return port ? ntohs(mnl_attr_get_u16(port)) : 0;
}

static bool is_open_tcp(const struct nlmsghdr *message) {
    const struct nlattr *tcp = netlink_nested(attribute_of(message, CTA_PROTOINFO), CTA_PROTOINFO_TCP);
    const struct nlattr *attribute = netlink_nested(tcp, CTA_PROTOINFO_TCP_STATE);

    uint8_t state = attribute ? mnl_attr_get_u8(attribute) : TCP_CONNTRACK_NONE;
    return state >= TCP_CONNTRACK_ESTABLISHED && state <= TCP_CONNTRACK_CLOSE_WAIT;
}

static int on_entry(const struct nlmsghdr *message, void *userdata) {
    const struct nlattr *tuple = attribute_of(message, CTA_TUPLE_ORIG);
    const TrackedConnection connection = {
        .source = address_in(tuple, CTA_IP_V4_SRC),
        .destination = address_in(tuple, CTA_IP_V4_DST),
        .source_port = port_in(tuple, CTA_PROTO_SRC_PORT),
        .destination_port = port_in(tuple, CTA_PROTO_DST_PORT),
        .answered_by = address_in(attribute_of(message, CTA_TUPLE_REPLY), CTA_IP_V4_SRC),
        .is_open_tcp = is_open_tcp(message),
    };
    Search *search = userdata;

    /* A request to delete an entry without a tuple would empty the whole table. */
    if (!tuple || !search->test(&connection, search->userdata))
        return MNL_CB_OK;
    struct nlmsghdr *request =
        netlink_begin_netfilter(&search->deleter, NFNL_SUBSYS_CTNETLINK, IPCTNL_MSG_CT_DELETE, 0, 0);
    copy_attribute(request, tuple);
    copy_attribute(request, attribute_of(message, CTA_ZONE));
    (void)netlink_finish(&search->deleter, NULL, NULL);
    return MNL_CB_OK;
}

/* The kernel can filter a dump by one source address, which saves reading most of a busy host's table. */
static void put_filter(struct nlmsghdr *request, uint32_t source) {
    struct nlattr *tuple = mnl_attr_nest_start(request, CTA_TUPLE_ORIG);
    struct nlattr *addresses = mnl_attr_nest_start(request, CTA_TUPLE_IP);

    mnl_attr_put_u32(request, CTA_IP_V4_SRC, htonl(source));
    mnl_attr_nest_end(request, addresses);
    mnl_attr_nest_end(request, tuple);
    struct nlattr *filter = mnl_attr_nest_start(request, CTA_FILTER);
    mnl_attr_put_u32(request, CTA_FILTER_ORIG_FLAGS, FILTER_BY_SOURCE);
    mnl_attr_nest_end(request, filter);
}

static void search_done(Search *search) {
    netlink_close(&search->deleter);
}

/* `only` is the one source address to look at, or 0 for all. */
static int search_table(ConnectionTest test, void *userdata, uint32_t only) {
    auto_netlink Netlink lister = {0};
    ON_EXIT(search_done) Search search = {test, userdata};

    int r = netlink_open(&lister, NETLINK_NETFILTER, 0);
    if (r < 0)
        return r;
    r = netlink_open(&search.deleter, NETLINK_NETFILTER, 0);
    if (r < 0)
        return r;
    struct nlmsghdr *request =
        netlink_begin_netfilter(&lister, NFNL_SUBSYS_CTNETLINK, IPCTNL_MSG_CT_GET, NLM_F_DUMP, 0);
    if (only)
        put_filter(request, only);
    r = netlink_finish(&lister, on_entry, &search);
    return MIN(r, 0);
}

int conntrack_delete_if(ConnectionTest test, void *userdata) {
    return search_table(test, userdata, 0);
}

static bool is_from_ended_job(const TrackedConnection *connection, void *userdata) {
    const EndedJobs *ended = userdata;
    Range source = {connection->source, 32};

    DEVICE_EACH (device, ended->spared)
        if (range_contains((Range){device->subnet, SUBNET_PREFIX}, source))
            return false;
    return range_contains(ended->sources, source);
}

/* The host tracks an open TCP connection for days after its guest was killed. One job after another could
 * fill the table that way, and the next job with the same address would inherit the connections. */
int conntrack_forget(Range sources, const Buffer *spared_devices) {
    EndedJobs ended = {sources, spared_devices};

    if (sources.prefix != SUBNET_PREFIX)
        return search_table(is_from_ended_job, &ended, 0);

    /* One job has only two addresses that connect out: its proxy's and its guest's. */
    int r = search_table(is_from_ended_job, &ended, subnet_gateway(sources.address));
    if (r < 0)
        return r;
    return search_table(is_from_ended_job, &ended, subnet_guest(sources.address));
}
