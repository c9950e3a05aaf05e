/* Which port of the host leads to which port of a guest, and which ports of the host somebody may take. */
#pragma once

#include <netinet/in.h>

#include "settings.h"

#define PUBLISHED_PORTS_MAX 16
/* MaxPublish= if it is not set. The gap is for sbx's own listeners. */
#define PUBLISH_BOUNDS_DEFAULT "1024-8476 8480-65535 [::1]:1024-8476 [::1]:8480-65535"

/* An address in its one usual spelling, with brackets for IPv6. */
typedef struct HostAddress {
    char text[INET6_ADDRSTRLEN + 2];
} HostAddress;

typedef struct PortMapping {
    HostAddress address;
    uint16_t host_port, guest_port;
} PortMapping;

typedef struct PortMappings {
    PortMapping of[PUBLISHED_PORTS_MAX];
    size_t count;
} PortMappings;

typedef struct MappingText {
    char text[sizeof(HostAddress) + 16];
} MappingText;

/* ADDRESS:HOST, and ADDRESS:HOST:GUEST. */
MappingText format_host_side(const PortMapping *mapping);
MappingText format_port_mapping(const PortMapping *mapping);

/* Reads [[ADDRESS:]LOCAL:]PORT, where LOCAL may be 0. */
int parse_forwarded_port(const char *text, PortMapping *ret, Error *error);
/* Reads Publish=, which is a list of [ADDRESS:]HOST:GUEST. A NULL text is the empty list. */
int parse_published_ports(const char *text, PortMappings *ret, Error *error);

/* Bounds are "none", or a list of [ADDRESS:]PORT[-PORT] in which the address may be "*". */
int publish_bounds_check(const char *text, Error *error);
/* NULL or malformed bounds include nothing. */
bool publish_bounds_include(const char *text, const PortMapping *mapping);
