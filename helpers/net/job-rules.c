/* The firewall table in a job's namespace, which a flush on the host does not reach. It decides all that the
 * job may do. A guest's packet is routed if a range allows it. If only a name allows it, it is steered to the
 * proxy.
 *
 * All that follows from Allow= and Deny= is in the three chains of add_lists(), which an update replaces. A
 * later release updates this one's tables, so those chains, and the names that they use, must stay. */
#include "job-rules.h"

#include "ruleset.h"

#define FROM_GUEST "iifname \"" NETWORK_TAP "\""
#define TO_GUEST "oifname \"" NETWORK_TAP "\""

/* How many refusals of each kind are logged in a second. Further packets are refused without being logged. */
#define REFUSALS_LOGGED 200
#define RESOLVED_MAX 16384
#define ENDED_MAX 131072
/* These match a packet of a connection in ENDED_SET, on its way to the server and on its way to the guest. */
#define ENDED_OUTWARD "ip daddr . tcp dport . tcp sport @" ENDED_SET
#define ENDED_INWARD "ip saddr . tcp sport . tcp dport @" ENDED_SET

/* Adds a chain as_KIND for each kind of refusal. It logs the packet for the supervisor, and refuses it. A
 * packet with a forged source gets no answer. */
static void add_refusals(Ruleset *rules) {
    static const RefusalKind kinds[] = {REFUSAL_UNLISTED,    REFUSAL_BLOCKED, REFUSAL_PROTOCOL,
                                        REFUSAL_CONNECTIONS, REFUSAL_FORGED,  REFUSAL_DENIED};

    for (const RefusalKind *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++)
        ruleset_add(rules,
                    "chain as_%1$s {\n"
                    "limit rate %2$d/second burst %2$d packets log prefix \"%1$s\" group %3$d\n"
                    "%4$s\n"
                    "}",
                    refusal_kind_name(*kind), REFUSALS_LOGGED, NETWORK_LOG_GROUP,
                    *kind == REFUSAL_FORGED ? "drop" : "goto refuse");
}

static void add_range(Ruleset *rules, const Destination *entry, const char *verdict) {
    char ports[64] = "";

    if (destination_has_port(entry))
        snprintf(ports, sizeof ports, "meta l4proto != icmp th dport >= %u th dport <= %u", entry->first_port,
                 entry->last_port);
    ruleset_add(rules, "ip daddr %s %s %s", format_range(entry->range).text, ports, verdict);
}

/* Adds a rule for each allowed range that opens a private range, or else for each one that does not. */
static void add_ranges(Ruleset *rules, const Policy *policy, bool private, const char *verdict) {
    DESTINATION_EACH (entry, &policy->allowed) {
        if (entry->kind != DESTINATION_RANGE)
            continue;
        if (policy_opens_private(policy, entry) == private)
            add_range(rules, entry, verdict);
    }
}

static void add_denied_ranges(Ruleset *rules, const Policy *policy, const char *verdict) {
    DESTINATION_EACH (entry, &policy->denied)
        if (entry->kind == DESTINATION_RANGE)
            add_range(rules, entry, verdict);
}

/* Adds a rule for each stretch of ports on which any name is allowed. It matches TCP to the addresses that
 * allowed names have resolved to. */
static void add_name_ports(Ruleset *rules, const Policy *policy, const char *verdict) {
    /* The last element stays false, and so ends the last stretch. */
    bool is_open[UINT16_MAX + 2] = {0};

    DESTINATION_EACH (entry, &policy->allowed)
        if (entry->kind != DESTINATION_RANGE)
            memset(is_open + entry->first_port, true, entry->last_port - entry->first_port + 1U);

    for (unsigned port = 0; port <= UINT16_MAX; port++) {
        unsigned first = port;
        while (is_open[port])
            port++;
        if (port > first)
            ruleset_add(rules, "tcp dport >= %u tcp dport <= %u ip daddr @resolved %s", first, port - 1,
                        verdict);
    }
}

/* Steers a connection to the proxy if an allowed name has resolved to its address, and no range allows or
 * denies it. */
static void add_steering_list(Ruleset *rules, const Policy *policy) {
    ruleset_add(rules, "chain steering_list {");
    add_denied_ranges(rules, policy, "accept");
    add_ranges(rules, policy, true, "accept");
    add_ranges(rules, policy, false, "accept");
    add_name_ports(rules, policy, "goto to_proxy");
    ruleset_add(rules, "}");
}

/* The order matters: a denial wins, and only an entry that names a private range opens that. */
static void add_guest_list(Ruleset *rules, const Policy *policy) {
    ruleset_add(rules, "chain guest_list {");
    add_denied_ranges(rules, policy, "goto as_denied");
    add_ranges(rules, policy, true, "goto admit");
    ruleset_add(rules, "ip daddr @private ip daddr != @unblocked goto as_blocked");
    add_ranges(rules, policy, false, "goto admit");
    ruleset_add(rules, "goto as_unlisted\n}");
}

static void add_proxy_list(Ruleset *rules, const Policy *policy) {
    ruleset_add(rules, "chain proxy_list {");
    add_denied_ranges(rules, policy, "drop");
    add_name_ports(rules, policy, "accept");
    ruleset_add(rules, "}");
}

static void add_lists(Ruleset *rules, const Policy *policy) {
    add_steering_list(rules, policy);
    add_guest_list(rules, policy);
    add_proxy_list(rules, policy);
}

static void add_steering(Ruleset *rules) {
    ruleset_add(rules,
                "set resolved { type ipv4_addr; flags dynamic, timeout; timeout 1h; size %d; }\n"
                "chain to_proxy {\n"
                "meta l4proto tcp update @resolved { ip daddr } dnat ip to " PROXY_ADDRESS_TEXT ":%d\n"
                "}\n"
                "chain steer { type nat hook prerouting priority dstnat;\n" FROM_GUEST " goto steering_list\n"
                "}",
                RESOLVED_MAX, NETWORK_RELAY_PORT);
}

/* The packets with which sbx-net has a connection reset are not tracked, or they would revive it. See
 * job-connections.c. */
static void add_ended(Ruleset *rules) {
    ruleset_add(rules,
                "set " ENDED_SET " { type ipv4_addr . inet_service . inet_service;\n"
                "flags timeout; timeout 15m; size %d; }\n"
                "chain provoke { type filter hook output priority raw;\n"
                "meta skuid %u oifname != \"lo\" notrack\n"
                "}",
                ENDED_MAX, getuid());
}

/* Limits closed connections. They do not count against MaxConnections=, but each further packet keeps one
 * tracked on the host for two more minutes. The set `closing` has room for as many as honest use can close in
 * that time. When it overflows, `overfull` makes the chain `admit` refuse new connections. */
static void add_closing(Ruleset *rules, const NetworkPlan *plan) {
    ruleset_add(rules,
                "set closing { typeof ct id; flags dynamic, timeout; timeout 2m; size %u; }\n"
                "set overfull { type inet_proto; flags dynamic, timeout; timeout 1m; size 1; }\n"
                "chain linger { type filter hook prerouting priority mangle;\n"
                "meta l4proto != tcp accept\n"
                "ct state != established accept\n"
                "ct expiration > " TIME_WAIT_SECONDS "s accept\n"
                "ct original ip saddr != %s accept\n"
                "update @closing { ct id } accept\n"
                "update @overfull { meta l4proto }\n"
                "drop\n"
                "}",
                2 * plan->connections_max + 150 * NEW_CONNECTIONS,
                format_address(subnet_guest(plan->subnet)).text);
}

/* DNS queries are not tracked, so they do not count as connections. The proxy limits their rate instead. The
 * chain `admit` checks the rate of connections before their count, because counting allocates memory for
 * every packet. */
static void add_arrival(Ruleset *rules, const NetworkPlan *plan) {
    ruleset_add(rules,
                "chain arrive { type filter hook prerouting priority raw;\n"
                "meta nfproto != ipv4 drop\n"
                "iifname != \"" NETWORK_TAP "\" accept\n"
                "ip saddr != %1$s goto as_forged\n"
                "ip hdrlength != 5 goto as_protocol\n"
                "meta l4proto != { tcp, udp, icmp } goto as_protocol\n"
                "ip daddr " PROXY_ADDRESS_TEXT " udp dport %2$d notrack\n"
                "}\n"
                "chain answer { type filter hook output priority raw;\n"
                "ip saddr " PROXY_ADDRESS_TEXT " udp sport %2$d notrack\n"
                "}\n"
                "chain admit {\n"
                "meta l4proto @overfull goto as_connections\n"
                "limit rate over %4$d/second burst %5$u packets goto as_connections\n"
                "ct count over %3$u goto as_connections\n"
                "accept\n"
                "}",
                format_address(subnet_guest(plan->subnet)).text, NETWORK_DNS_PORT, plan->connections_max,
                NEW_CONNECTIONS, plan->connections_max + NEW_CONNECTIONS);
}

/* Nothing opens a closed range, so that is checked before the job's lists. */
static void add_forward(Ruleset *rules) {
    ruleset_add(rules, "chain forward { type filter hook forward priority filter; policy drop;\n"
                       "ct state established accept\n" TO_GUEST " ct state related accept\n"
                       "ct state invalid " FROM_GUEST " " ENDED_OUTWARD " goto refuse\n"
                       "ct state invalid " TO_GUEST " " ENDED_INWARD " goto refuse\n"
                       "ct state != new drop\n" TO_GUEST " goto refuse\n"
                       "icmp type != echo-request drop\n"
                       "iifname != \"" NETWORK_TAP "\" drop\n"
                       "ip daddr @closed goto as_blocked\n"
                       "goto guest_list\n"
                       "}");
}

/* Filters what reaches the proxy and what it sends. The proxy parses the guest's bytes and may be taken over,
 * so it may connect only to public addresses, and only on the ports on which names are allowed. */
static void add_proxy(Ruleset *rules, uid_t uid) {
    ruleset_add(rules,
                "chain input { type filter hook input priority filter; policy drop;\n"
                "ct state established accept\n"
                "iifname != \"" NETWORK_TAP "\" ct state related accept\n"
                "ct state invalid, related drop\n"
                "iifname \"lo\" tcp dport %4$d accept\n"
                "iifname != \"" NETWORK_TAP "\" goto refuse\n"
                "ct state untracked accept\n"
                "ct status dnat goto admit\n"
                "ip daddr " PROXY_ADDRESS_TEXT " tcp dport %1$d goto admit\n"
                "goto as_blocked\n"
                "}\n"
                "chain output { type filter hook output priority filter; policy drop;\n"
                "ct state established, related accept\n" TO_GUEST " ct state != new accept\n"
                "meta skuid %5$u accept\n"
                "tcp flags rst " ENDED_OUTWARD " accept\n"
                "meta skuid != %2$u drop\n"
                "ip daddr @closed drop\n"
                "ip daddr @private ip daddr != @unblocked drop\n"
                "udp dport %3$d update @resolved { ip daddr } drop\n"
                "goto proxy_list\n"
                "}",
                NETWORK_DNS_PORT, uid, NETWORK_STEER_PORT, NETWORK_RELOAD_PORT, getuid());
}

/* A member of the pool has no network until it is handed out, even if its guest does not keep the workload
 * frozen. The datagram adds the mark of an ordinary packet, which is 0, to the set. Root has made its socket.
 */
static void add_gate(Ruleset *rules) {
    ruleset_add(rules,
                "set opened { type mark; flags dynamic; size 1; }\n"
                "chain gate { type filter hook prerouting priority raw - 1;\n"
                "meta mark @opened accept\n" FROM_GUEST " drop\n"
                "}\n"
                "chain open_gate { type filter hook output priority raw - 1;\n"
                "meta skuid 0 oifname \"lo\" udp dport %d add @opened { meta mark } drop\n"
                "}",
                NETWORK_GATE_PORT);
}

char *job_rules(const NetworkPlan *plan, const Slot *slot) {
    Ruleset rules = {0};

    if (ruleset_begin(&rules) < 0)
        return NULL;
    ruleset_add(&rules, "table " TABLE " {");
    ruleset_add_policy(&rules, &plan->policy);
    add_refusals(&rules);
    add_closing(&rules, plan);
    add_arrival(&rules, plan);
    add_steering(&rules);
    add_ended(&rules);
    add_lists(&rules, &plan->policy);
    add_forward(&rules);
    add_proxy(&rules, slot_supervisor_uid(slot));
    if (slot->pooled)
        add_gate(&rules);
    ruleset_add(&rules, "}");
    return ruleset_finish(&rules);
}

char *job_rules_update(const Policy *policy) {
    Ruleset rules = {0};

    if (ruleset_begin(&rules) < 0)
        return NULL;
    ruleset_add(&rules, "flush chain " TABLE " steering_list\n"
                        "flush chain " TABLE " guest_list\n"
                        "flush chain " TABLE " proxy_list\n"
                        "table " TABLE " {");
    add_lists(&rules, policy);
    ruleset_add(&rules, "}");
    return ruleset_finish(&rules);
}
