/* Builds and removes the network in a job's namespace.
 *
 * All of it goes with that namespace, however the unit ends. That includes the job's subnet: the host's end
 * of the link is named after the subnet, and that name is the only record that the subnet is taken. */
#include "job-wiring.h"

#include <linux/netlink.h>

#include "confine.h"
#include "file.h"
#include "host-survey.h"
#include "job-rules.h"
#include "net-device.h"
#include "net-request.h"
#include "ruleset.h"

static const struct {
    const char *path, *value;
} sysctls[] = {
    {"/proc/sys/net/ipv4/ip_forward", "1"},
    {"/proc/sys/net/ipv4/conf/all/accept_source_route", "0"},
    /* With the kernel's limit on ICMP errors, only the first few refusals in a second would be prompt. */
    {"/proc/sys/net/ipv4/icmp_ratemask", "0"},
    /* A closed connection does not count against the job's limit, so the guest must not be able to keep it
     * tracked on the host. */
    {"/proc/sys/net/netfilter/nf_conntrack_tcp_loose", "0"},
    {"/proc/sys/net/netfilter/nf_conntrack_tcp_timeout_close", "0"},
    {"/proc/sys/net/netfilter/nf_conntrack_tcp_timeout_time_wait", TIME_WAIT_SECONDS},
    /* The proxy binds the port for DNS after it has given up root. Nothing else here can bind a port. */
    {"/proc/sys/net/ipv4/ip_unprivileged_port_start", "0"},
    /* The kernel would not forward a packet that it can match to a socket here. Such a socket exists for a
     * moment when an update ends a connection; see job-connections.c. */
    {"/proc/sys/net/ipv4/ip_early_demux", "0"},
    /* The proxy's sockets count against the unit's memory, and would each grow to several megabytes. */
    {"/proc/sys/net/ipv4/tcp_rmem", "4096 131072 1048576"},
    {"/proc/sys/net/ipv4/tcp_wmem", "4096 16384 524288"},
};

/* Returns AddressPool=, once it is known not to overlap the host's routes. Closes the host's own addresses
 * in the policy. */
static int check_pool(Netlink *host, const Settings *settings, Policy *policy, Range *ret, Error *error) {
    int r = parse_range(settings->of[KEY_ADDRESS_POOL].text, ret, error);
    if (r < 0)
        return r;
    r = survey_routes(host, *ret, &policy->closed, error);
    if (r != -EADDRINUSE)
        return r;
    settings_blame(settings, KEY_ADDRESS_POOL, r, error);
    return error_reason(error, r, "bad_config");
}

/* Takes a free subnet by making the link that is named after it. */
static int take_subnet(const Wiring *wiring, NetworkPlan *plan, Error *error) {
    const Slot *slot = &wiring->spec->slot;
    auto_netlink Netlink host = {0};
    Range pool;

    int r = netlink_adopt(&host, wiring->host_routing);
    if (r < 0)
        return error_system(error, r, "cannot use the socket in the host's network namespace");
    r = check_pool(&host, &wiring->spec->settings, &plan->policy, &pool, error);
    if (r < 0)
        return r;

    uint32_t count = UINT32_C(1) << (SUBNET_PREFIX - pool.prefix);
    bool opened = policy_opens_any_private(&plan->policy);
    for (uint32_t i = 0; i < count; i++) {
        /* Each job has two uids of its own, so a search that starts from them nearly always ends at once. */
        uint32_t number = (slot->vmm_uid / 2 + i) % count;
        plan->subnet = pool.address + (number << (32 - SUBNET_PREFIX));
        r = device_make_link(&host, plan->subnet, wiring->own_namespace, opened, slot->name);
        if (r >= 0)
            return 0;
        if (r != -EEXIST)
            return error_system(error, r, "cannot make a veth pair");
    }
    error_set(error, EBUSY,
              "the host is full; try again when a sandbox has ended: all %" PRIu32
              " subnets of AddressPool=%s are in use",
              count, format_range(pool).text);
    return error_reason(error, EBUSY, "capacity");
}

static int install_rules(const NetworkPlan *plan, const Slot *slot, Error *error) {
    auto_nft struct nft_ctx *nft = ruleset_connect();
    auto_free char *text = job_rules(plan, slot);

    int r = ruleset_run(nft, text, NULL, error);
    if (r < 0)
        return error_prefix(error, r, "cannot install the job's rules");
    return 0;
}

static int write_sysctls(Error *error) {
    for (size_t i = 0; i < COUNT_OF(sysctls); i++) {
        int r = file_write(AT_FDCWD, sysctls[i].path, sysctls[i].value);
        if (r < 0)
            return error_system(error, r, "cannot write to %s", sysctls[i].path);
    }
    return 0;
}

/* All that a guest sends passes the uplink, whether it is routed or relayed, and all that it receives passes
 * the TAP. Firecracker has a limiter too, but that is stored in a snapshot, which a user may have crafted. */
static int limit_bandwidth(Netlink *job, uint64_t bandwidth) {
    if (bandwidth == FOREVER)
        return 0;
    int r = device_limit_rate(job, if_nametoindex(NETWORK_TAP), bandwidth);
    if (r < 0)
        return r;
    return device_limit_rate(job, if_nametoindex(NETWORK_UPLINK), bandwidth);
}

static int bring_up_devices(Netlink *job, uint32_t subnet) {
    unsigned tap = if_nametoindex(NETWORK_TAP), uplink = if_nametoindex(NETWORK_UPLINK);

    int r = device_add_address(job, if_nametoindex("lo"), PROXY_ADDRESS, PROXY_ADDRESS);
    if (r < 0)
        return r;
    r = device_add_address(job, tap, subnet_gateway(subnet), subnet_guest(subnet));
    if (r < 0)
        return r;
    r = device_set_up(job, tap, true, subnet);
    if (r < 0)
        return r;
    r = device_set_up(job, uplink, true, 0);
    if (r < 0)
        return r;
    /* The host's end has no address, so the subnet's first address stands in as the gateway. Nothing ever
     * resolves it, because the devices do no ARP. */
    return device_add_route(job, uplink, (Range){0, 0}, subnet);
}

static int configure_devices(const NetworkPlan *plan, Error *error) {
    auto_netlink Netlink job = {0};

    int r = netlink_open(&job, NETLINK_ROUTE, 0);
    if (r < 0)
        return error_system(error, r, "cannot set up the job's devices");
    r = limit_bandwidth(&job, plan->bandwidth);
    if (r < 0)
        return error_system(error, r, "cannot limit the bandwidth, which needs the kernel's sch_tbf");
    r = bring_up_devices(&job, plan->subnet);
    if (r < 0)
        return error_system(error, r, "cannot set up the job's devices");
    return 0;
}

static int write_files(const Wiring *wiring, const NetworkPlan *plan) {
    /* The supervisor shows the notice if the file has changed since a command began. Backdate the file, so
     * that an empty one is never shown. */
    if (futimens(wiring->notice_file, (struct timespec[2]){0}) < 0)
        return -errno;
    return network_plan_write(wiring->plan_file, plan);
}

static int connect_to_host(const Wiring *wiring, Error *error) {
    const Spec *spec = wiring->spec;
    ON_EXIT(network_plan_done) NetworkPlan plan = {0};

    /* The network service gets the host's side ready while this process works. */
    (void)net_request_send(wiring->service, NET_REQUEST_HOLD);

    plan.bandwidth = vmm_machine(&spec->settings, 0).network_bandwidth;
    plan.connections_max = (unsigned)spec->settings.of[KEY_MAX_CONNECTIONS].number;
    plan.settings = network_to_json(&spec->settings);
    int r = policy_load(&spec->settings, &plan.policy, error);
    if (r < 0)
        return r;
    r = take_subnet(wiring, &plan, error);
    if (r < 0)
        return r;
    r = install_rules(&plan, &spec->slot, error);
    if (r < 0)
        return r;
    /* This follows the rules, because they load the module that has the conntrack sysctls. */
    r = write_sysctls(error);
    if (r < 0)
        return r;
    r = configure_devices(&plan, error);
    if (r < 0)
        return r;

    r = write_files(wiring, &plan);
    if (r < 0)
        return error_system(error, r, "cannot write to the job's folder in /run/sbx/jobs");
    return 0;
}

int job_wire(void *userdata, Error *error) {
    const Wiring *wiring = userdata;

    assert_unprivileged();
    int r = device_disable_ipv6("default");
    if (r < 0)
        return error_system(error, r, "cannot turn IPv6 off");
    r = device_make_tap(wiring->tun, wiring->spec->slot.vmm_uid);
    if (r < 0)
        return error_system(error, r, "cannot make a TAP device with /dev/net/tun");
    /* A template's guest has the device, but nothing is connected to it. */
    if (job_is_template(wiring->spec->slot.name))
        return 0;
    return connect_to_host(wiring, error);
}

int job_unwire(void *userdata, Error *error) {
    auto_netlink Netlink job = {0};

    assert_unprivileged();
    int r = netlink_open(&job, NETLINK_ROUTE, 0);
    if (r < 0)
        return error_system(error, r, "cannot delete the job's link");
    r = device_delete(&job, if_nametoindex(NETWORK_UPLINK));
    if (r < 0)
        return error_system(error, r, "cannot delete the job's link");
    return 0;
}
