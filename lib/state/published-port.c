/* Names the units of published ports, and describes those ports. */
#include "published-port.h"

#include <pwd.h>

#include "paths.h"

#define SEPARATOR '_'

bool uid_is_port_relay(uid_t uid) {
    const struct passwd *relay = getpwnam(PORT_RELAY_USER);

    return relay && relay->pw_uid == uid;
}

static void replace_all(char *text, char from, char to) {
    for (char *at = strchr(text, from); at; at = strchr(at, from))
        *at = to;
}

PortInstance published_port_instance(const PublishedPort *port) {
    HostAddress address = port->mapping.address;
    PortInstance instance;

    char *bare = address.text + strspn(address.text, "[");
    bare[strcspn(bare, "]")] = '\0';
    replace_all(bare, ':', '-');
    snprintf(instance.text, sizeof instance.text, "%s_%s_%u_%u_%s", port->sandbox.name, bare,
             port->mapping.host_port, port->mapping.guest_port, port->sandbox.invocation);
    return instance;
}

/* A name may hold the separator, so the parts are taken from the end. Returns "" if there is none. */
static char *cut_last_part(char *text) {
    char *separator = strrchr(text, SEPARATOR);

    if (!separator)
        return text + strlen(text);
    *separator = '\0';
    return separator + 1;
}

bool published_port_from_instance(const char *instance, PublishedPort *ret) {
    PublishedPort port = {0};
    PortMappings mappings;
    PortInstance rest;

    snprintf(rest.text, sizeof rest.text, "%s", instance);
    const char *invocation = cut_last_part(rest.text);
    const char *guest_port = cut_last_part(rest.text);
    const char *host_port = cut_last_part(rest.text);
    char *address = cut_last_part(rest.text);
    if (!name_valid(rest.text) || !invocation_valid(invocation))
        return false;

    replace_all(address, '-', ':');
    bool is_ipv6 = strchr(address, ':') != NULL;
    auto_free char *text =
        text_format("%s%s%s:%s:%s", is_ipv6 ? "[" : "", address, is_ipv6 ? "]" : "", host_port, guest_port);
    if (parse_published_ports(text, &mappings, &(Error){0}) < 0 || mappings.count != 1)
        return false;

    port.mapping = mappings.of[0];
    snprintf(port.sandbox.name, sizeof port.sandbox.name, "%.*s", NAME_LENGTH_MAX, rest.text);
    snprintf(port.sandbox.invocation, sizeof port.sandbox.invocation, "%s", invocation);
    if (!str_equal(published_port_instance(&port).text, instance))
        return false;
    *ret = port;
    return true;
}

PortMappings published_ports_of(const json_t *machine) {
    PortMappings mappings = {0};

    (void)parse_published_ports(json_get_text(machine, MACHINE_PUBLISH, NULL), &mappings, &(Error){0});
    return mappings;
}

bool published_port_is_in(const PublishedPort *port, const json_t *machine) {
    PortMappings mappings = published_ports_of(machine);

    if (!first_run_matches(&port->sandbox, machine))
        return false;
    for (size_t i = 0; i < mappings.count; i++)
        if (str_equal(format_port_mapping(&mappings.of[i]).text, format_port_mapping(&port->mapping).text))
            return true;
    return false;
}

bool published_port_is_listening(const PublishedPort *port) {
    char path[sizeof SBX_PORTS_DIR + sizeof(PortInstance)];

    snprintf(path, sizeof path, SBX_PORTS_DIR "/%s", published_port_instance(port).text);
    return access(path, F_OK) == 0;
}

json_t *published_port_listener(const PublishedPort *port) {
    return json_pack("{s:s,s:s}", "instance", published_port_instance(port).text, "address",
                     format_host_side(&port->mapping).text);
}

json_t *published_ports_describe(const char *name, const json_t *machine) {
    PortMappings mappings = published_ports_of(machine);
    PublishedPort port = {.sandbox = first_run_of(name, machine)};
    json_t *list = json_array();

    for (size_t i = 0; i < mappings.count; i++) {
        port.mapping = mappings.of[i];
        json_array_append_new(list, json_pack("{s:s,s:i,s:i,s:b}", "address", port.mapping.address.text,
                                              "host_port", port.mapping.host_port, "guest_port",
                                              port.mapping.guest_port, "listening",
                                              published_port_is_listening(&port)));
    }
    return list;
}
