/* Hears from the job's proxy and from its packet filter what the guest was refused.
 *
 * Both tell the supervisor before they tell the guest, so a command's refusals have arrived by the time that
 * it fails. */
#include "guest-network.h"

#include <arpa/inet.h>
#include <netinet/ip.h>
#include <sys/socket.h>

#include <systemd/sd-event.h>

#include "file.h"
#include "lifecycle.h"
#include "netlink.h"
#include "network-plan.h"
#include "refusals.h"
#include "sandbox-spec.h"

#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>

/* A guest can cause refusals without end, so one event handles only this many from each source. */
#define READS_MAX 1024

/* The columns of /proc/net/dev, seen from the host: what the TAP receives is what the guest sent. */
#define COLUMN_RECEIVED_BYTES 0
#define COLUMN_TRANSMITTED_BYTES 8

static struct {
    NetworkPlan plan;          /* as it was last read */
    struct timespec plan_time; /* when its file had last been written by then */
    int proxy;
    int device_counts;
    int filter_log;
    sd_event_source *proxy_source, *filter_source;
} network;

uint32_t guest_network_subnet(void) {
    return network.plan.subnet;
}

/* The filter logs the kind's name as the packet's prefix. Returns REFUSAL_KIND_COUNT for an unknown one. */
static RefusalKind kind_from_prefix(const char *prefix) {
    for (RefusalKind kind = 0; kind < REFUSAL_KIND_COUNT; kind++)
        if (str_equal(prefix, refusal_kind_name(kind)))
            return kind;
    return REFUSAL_KIND_COUNT;
}

static int on_logged_packet(const struct nlmsghdr *message, void *userdata) {
    const struct nlattr *payload = netlink_attribute(message, sizeof(struct nfgenmsg), NFULA_PAYLOAD);
    const struct nlattr *prefix = netlink_attribute(message, sizeof(struct nfgenmsg), NFULA_PREFIX);
    /* The packet is the guest's. In a zeroed copy of this size, no header length leads out of bounds. */
    union {
        struct iphdr header;
        uint8_t bytes[LOGGED_PACKET_SIZE];
    } packet = {.bytes = {0}};

    if (!payload)
        return MNL_CB_OK;
    size_t size = mnl_attr_get_payload_len(payload);
    memcpy(&packet, mnl_attr_get_payload(payload), MIN(size, sizeof packet));

    Refusal refusal = {.kind = kind_from_prefix(netlink_text(prefix)), .address = ntohl(packet.header.daddr)};
    if (packet.header.protocol == IPPROTO_TCP || packet.header.protocol == IPPROTO_UDP) {
        /* Both headers start with the source port and the destination port. */
        const uint8_t *ports = packet.bytes + (size_t)packet.header.ihl * 4;
        refusal.port = (uint16_t)(ports[2] << 8 | ports[3]);
    }
    refusals_note(&refusal);
    return MNL_CB_OK;
}

/* Only root could start another proxy. A network that silently stopped would be blamed on the code. */
static void on_proxy_gone(void) {
    network.proxy_source = sd_event_source_disable_unref(network.proxy_source);
    network.filter_source = sd_event_source_disable_unref(network.filter_source);
    lifecycle_end(outcome_vanished("vm_died", "the proxy of its network on the host was killed"));
}

void guest_network_read_refusals(void) {
    if (!network.proxy_source)
        return;
    netlink_drain(network.filter_log, READS_MAX, on_logged_packet, NULL);

    for (int i = 0; i < READS_MAX; i++) {
        Refusal refusal;

        ssize_t size = recv(network.proxy, &refusal, sizeof refusal, MSG_DONTWAIT);
        if (size == 0)
            on_proxy_gone();
        if (size != sizeof refusal)
            return;
        refusals_note(&refusal);
    }
}

static int on_refusal(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    guest_network_read_refusals();
    return 0;
}

static int read_plan(bool only_if_changed) {
    NetworkPlan fresh = {0};
    struct stat st;

    auto_close int fd = network_plan_open(sandbox_name());
    if (fd < 0)
        return fd;
    if (fstat(fd, &st) < 0)
        return -errno;
    if (only_if_changed && memcmp(&st.st_mtim, &network.plan_time, sizeof st.st_mtim) == 0)
        return 0;
    int r = network_plan_read_fd(fd, &fresh);
    if (r < 0) {
        network_plan_done(&fresh);
        return r;
    }
    /* Only sbx-net and the proxy need the parsed lists. */
    policy_done(&fresh.policy);
    network_plan_done(&network.plan);
    network.plan = fresh;
    network.plan_time = st.st_mtim;
    return 0;
}

const char *guest_network_kind(void) {
    if (network.plan.subnet == 0)
        return setting_text(KEY_NETWORK);
    (void)read_plan(true);
    bool is_public = str_equal(json_get_text(network.plan.settings, key_name(KEY_NETWORK), ""), "public");
    return is_public ? "public" : "listed";
}

int guest_network_confirm_update(Error *error) {
    /* This fails only while a later update rewrites the plan, and that one has the last word. */
    if (read_plan(false) < 0 || !network.plan.failure.message[0])
        return 0;
    error_set(error, EIO, "the sandbox's network now reaches nothing, because the update failed: %s",
              network.plan.failure.message);
    return error_reason(error, EIO, "no_network");
}

/* The proxy's first message is an Error, which is empty if it has started. */
static int await_proxy(Error *error) {
    Error greeting;

    if (read(network.proxy, &greeting, sizeof greeting) != sizeof greeting)
        return error_set(error, EIO, PROXY_PROGRAM " did not start");
    greeting.message[sizeof greeting.message - 1] = '\0';
    if (greeting.message[0] != '\0')
        return error_set(error, EIO, "%s", greeting.message);
    return 0;
}

static int watch_refusals(void) {
    int r =
        sd_event_add_io(SD_EVENT_DEFAULT, &network.proxy_source, network.proxy, EPOLLIN, on_refusal, NULL);
    if (r < 0)
        return r;
    return sd_event_add_io(SD_EVENT_DEFAULT, &network.filter_source, network.filter_log, EPOLLIN, on_refusal,
                           NULL);
}

int guest_network_start(const JobNetwork *descriptors, Error *error) {
    network.proxy = descriptors->proxy;
    network.filter_log = descriptors->filter_log;
    network.device_counts = descriptors->device_counts;
    int r = read_plan(false);
    if (r < 0)
        return error_system(error, r, "sbx-net has not set up the job's network");
    r = await_proxy(error);
    if (r < 0)
        return error_reason(error, r, "no_network");
    r = watch_refusals();
    if (r < 0)
        return error_system(error, r, "cannot set up the event loop");
    return 0;
}

static void add_byte_counts(json_t *traffic) {
    uint64_t columns[COLUMN_TRANSMITTED_BYTES + 1];
    auto_free char *table = NULL;

    if (lseek(network.device_counts, 0, SEEK_SET) < 0)
        return;
    int r = fd_read_all(network.device_counts, MIB, &table, NULL);
    if (r < 0)
        return;
    char *at = strstr(table, NETWORK_TAP ":");
    if (!at)
        return;
    at += strlen(NETWORK_TAP ":");
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        columns[i] = strtoull(at, &at, 10);
    json_object_set_new(traffic, "sent_bytes", json_integer((json_int_t)columns[COLUMN_RECEIVED_BYTES]));
    json_object_set_new(traffic, "received_bytes",
                        json_integer((json_int_t)columns[COLUMN_TRANSMITTED_BYTES]));
}

json_t *guest_network_describe(void) {
    uint64_t bandwidth = setting_number(KEY_NETWORK_BANDWIDTH);

    if (network.plan.subnet == 0)
        return json_null();
    (void)read_plan(true);
    /* clang-format off */
    json_t *traffic = json_pack("{s:s,s:s?,s:s?,s:o?,s:I,s:o}",
        "address", format_address(subnet_guest(network.plan.subnet)).text,
        "allow", json_get_text(network.plan.settings, key_name(KEY_ALLOW), NULL),
        "deny", json_get_text(network.plan.settings, key_name(KEY_DENY), NULL),
        "bandwidth_bits", bandwidth == FOREVER ? NULL : json_integer((json_int_t)bandwidth),
        "refusals", (json_int_t)refusals_count(),
        "refused", refusals_to_json());
    /* clang-format on */
    add_byte_counts(traffic);
    return traffic;
}
