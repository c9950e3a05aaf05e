/* A job's network: what the job may ask for, and the policy that sbx-net, sbx-proxy and sbx-vm all work from.
 * sbx.network(7) has the picture. */
#pragma once

#include <netinet/in.h>

#include "destination.h"
#include "settings.h"
#include "subnet.h"

/* The devices and ports in the job's network namespace. */
#define NETWORK_TAP "tap0"
#define NETWORK_UPLINK "uplink"
#define NETWORK_DNS_PORT 53
#define NETWORK_RELAY_PORT 3128
/* sbx-net connects to this port to have the proxy read the job's plan again. The filter lets nobody else. */
#define NETWORK_RELOAD_PORT 3129
/* The proxy cannot change a firewall rule. To have the guest's connections to an address steered to it, it
 * sends a datagram to this port of that address. The job's filter notes the address, and drops the datagram.
 */
#define NETWORK_STEER_PORT 9
/* The filter of a member of the pool drops all that its guest sends, until the supervisor has sent a datagram
 * to this port of the loopback. */
#define NETWORK_GATE_PORT 3130
/* The nflog group on which the job's filter tells the supervisor what it has refused. */
#define NETWORK_LOG_GROUP 1

/* The host's end of a job's link is named with this prefix and the job's subnet in hexadecimal. */
#define NETWORK_LINK_PREFIX "sbxvm"

/* The memory that is reserved for the proxy and the job's sockets. */
#define NETWORK_OVERHEAD (48 * MIB)

/* These ranges are closed unless the admin opens them. The last is Azure's metadata service, which has a
 * public address. */
#define NETWORK_PRIVATE                                                                                      \
    "10.0.0.0/8 100.64.0.0/10 169.254.0.0/16 172.16.0.0/12 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 "     \
    "168.63.129.16"
/* No setting opens these ranges. */
#define NETWORK_RESERVED "0.0.0.0/8 127.0.0.0/8 192.0.0.0/24 224.0.0.0/3"

/* Each member is a list of destinations. */
typedef struct Policy {
    Buffer allowed;
    Buffer denied; /* An entry here wins over any in `allowed`. */
    Buffer closed; /* The reserved ranges, Block=, AddressPool= and the host's own addresses. */
    Buffer private;
    Buffer unblocked; /* The private ranges that Unblock= treats as public. */
} Policy;

static inline bool network_wanted(const Settings *settings) {
    return !str_equal(settings->of[KEY_NETWORK].text, "none");
}

static inline struct sockaddr_in socket_address(uint32_t address, uint16_t port) {
    return (struct sockaddr_in){AF_INET, htons(port), {htonl(address)}};
}

/* Whether the settings allow any destination. A sandbox can have a network device and an empty list. */
bool network_allows_anything(const Settings *settings);
/* Maps Network, and Allow and Deny unless they are empty, to their text. */
json_t *network_to_json(const Settings *settings);

/* Makes Network= and Allow= agree: afterwards Allow= has a text only if Network= is "listed". */
int network_reconcile(Settings *settings, Error *error);
/* Gives a restored guest the Network= and Allow= that it was saved with, unless others were asked for. */
int network_adopt(Settings *settings, const char *network, const char *allow, Error *error);
/* Adds the Deny= that a restored guest was saved with to any that was asked for. */
int network_adopt_denied(Settings *settings, const char *deny, Error *error);
/* Refuses a list that names a closed range. Unless `admin`, it also refuses one that opens a private range
 * or passes MaxAllow=. `host` holds the settings of sbx.conf alone. */
int network_check_rights(const Settings *settings, const Settings *host, bool admin, Error *error);

/* Builds the policy from the settings. The caller must add the host's own addresses to `closed`. */
int policy_load(const Settings *settings, Policy *policy, Error *error);
/* Replaces `allowed` and `denied` alone. */
int policy_load_job_lists(const Settings *settings, Policy *policy, Error *error);
void policy_done(Policy *policy);
bool policy_is_public(const Policy *policy, uint32_t address);
/* Whether the entry lies inside a private range, and so opens it. A wider entry, such as 0.0.0.0/0, does not.
 */
bool policy_opens_private(const Policy *policy, const Destination *entry);
bool policy_opens_any_private(const Policy *policy);
/* Whether the list `by` reaches all that the entry does. Only an entry that opens a private range covers one.
 */
bool policy_covers(const Policy *policy, const Buffer *by, const Destination *entry);
/* Whether the guest may be told that a name has this address. */
bool policy_admits_answer(const Policy *policy, uint32_t address);
bool policy_allows_every_name(const Policy *policy);

/* Port 0 stands for a lookup or a ping, which only an entry without a port denies. */
bool policy_denies_name(const Policy *policy, const char *name, uint16_t port);
bool policy_denies_address(const Policy *policy, uint32_t address, uint16_t port);
/* As destinations_find_name() for the allowed list, but returns NULL if the name is denied. */
const Destination *policy_find_name(const Policy *policy, const char *name, uint16_t port);

/* These two repeat what the job's filter decides for a new connection, from the guest and from the proxy.
 * They serve to judge the connections that are open when the policy changes. */
bool policy_routes(const Policy *policy, uint32_t address, uint16_t port);
bool policy_lets_proxy_connect(const Policy *policy, uint32_t address, uint16_t port);

/* Why the guest was refused something. The filter logs these names, and the proxy sends a Refusal. */
typedef enum RefusalKind {
    REFUSAL_UNLISTED,
    REFUSAL_BLOCKED,
    REFUSAL_BLOCKED_ANSWER,
    REFUSAL_WRONG_ADDRESS,
    REFUSAL_PROTOCOL,
    REFUSAL_CONNECTIONS,
    REFUSAL_FORGED,
    REFUSAL_DENIED,
    REFUSAL_KIND_COUNT,
} RefusalKind;

typedef struct Refusal {
    uint32_t kind;
    uint32_t address;          /* 0 for a lookup */
    uint16_t port;             /* 0 where there is none */
    char name[HOST_NAME_SIZE]; /* empty where there is none */
} Refusal;

const char *refusal_kind_name(RefusalKind kind);
