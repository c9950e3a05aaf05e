/* The units of a published port: sbx-port@INSTANCE.socket, which listens, and the service of that name, which
 * relays. The instance says which port leads into which sandbox, so no other record of that is needed. */
#pragma once

#include "first-run.h"
#include "port-mapping.h"

#define PORT_RELAY_USER "sbx-port"
/* The member of JOB_MACHINE that has the text of Publish=. A pause keeps it, and a clone ignores it. */
#define MACHINE_PUBLISH "publish"

typedef struct PublishedPort {
    FirstRun sandbox;
    PortMapping mapping;
} PublishedPort;

typedef struct PortInstance {
    char text[sizeof(FirstRun) + sizeof(MappingText)];
} PortInstance;

bool uid_is_port_relay(uid_t uid);

/* NAME_ADDRESS_HOST_GUEST_INVOCATION. An IPv6 address has no brackets, and dashes for its colons. */
PortInstance published_port_instance(const PublishedPort *port);
bool published_port_from_instance(const char *instance, PublishedPort *ret);

/* The ports that a machine's description lists. */
PortMappings published_ports_of(const json_t *machine);
/* Whether a machine's description is of the port's sandbox, and lists the port. */
bool published_port_is_in(const PublishedPort *port, const json_t *machine);
/* Whether its relay's unit runs. */
bool published_port_is_listening(const PublishedPort *port);
/* What root needs to know to have systemd listen on it. */
json_t *published_port_listener(const PublishedPort *port);

/* An array with address, host_port, guest_port and listening for each port of a machine, which may be NULL.
 */
json_t *published_ports_describe(const char *name, const json_t *machine);
