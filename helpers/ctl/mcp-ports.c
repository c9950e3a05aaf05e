#include "mcp-ports.h"

#include "client-forward.h"
#include "client-listen.h"
#include "detached-process.h"
#include "published-port.h"
#include "tool-definition.h"

#define PORT_BITS 16

typedef struct Forwarder {
    const char *sandbox;
    uint16_t guest_port;
    int listener, lifeline;
} Forwarder;

void exposed_ports_clear(ExposedPorts *ports) {
    for (size_t i = 0; i < EXPOSED_PORTS_MAX; i++)
        ports->pairs[i] = 0;
}

/* A port that the user has published has an address that the user knows, and may have led through ssh. */
static bool find_published(const char *sandbox, PortMapping *mapping) {
    auto_json json_t *machine = NULL;

    if (client_read_machine(sandbox, &machine) < 0)
        return false;
    PortMappings published = published_ports_of(machine);
    for (size_t i = 0; i < published.count; i++)
        if (published.of[i].guest_port == mapping->guest_port) {
            *mapping = published.of[i];
            return true;
        }
    return false;
}

static bool find_exposed(const ExposedPorts *ports, PortMapping *mapping) {
    for (size_t i = 0; i < EXPOSED_PORTS_MAX; i++) {
        uint32_t pair = ports->pairs[i];
        if (pair >> PORT_BITS == mapping->guest_port) {
            mapping->host_port = (uint16_t)pair;
            return true;
        }
    }
    return false;
}

/* Returns the entry that it has taken, or NULL if none is free. */
static _Atomic uint32_t *take_entry(ExposedPorts *ports, const PortMapping *mapping) {
    uint32_t pair = (uint32_t)mapping->guest_port << PORT_BITS | mapping->host_port;

    for (size_t i = 0; i < EXPOSED_PORTS_MAX; i++) {
        uint32_t unused = 0;
        if (atomic_compare_exchange_strong(&ports->pairs[i], &unused, pair))
            return &ports->pairs[i];
    }
    return NULL;
}

static void forward(void *userdata) {
    auto_connection Connection connection = CONNECTION_NONE;
    const Forwarder *forwarder = userdata;
    Error ignored = {0};

    client_set_interrupt(forwarder->lifeline);
    if (client_name(&connection, forwarder->sandbox, &ignored) >= 0)
        (void)client_forward(&connection, &forwarder->listener, 1, forwarder->guest_port, &ignored);
}

static int start_forwarder(ExposedPorts *ports, const char *sandbox, int lifeline, PortMapping *mapping,
                           Error *error) {
    auto_close int listener = forward_listen(mapping->address, &mapping->host_port);
    if (listener < 0)
        return error_system(error, listener, "cannot listen on %s", mapping->address.text);
    _Atomic uint32_t *entry = take_entry(ports, mapping);
    if (!entry)
        return tool_refuse(error, "you have exposed the limit of %d ports; move the server to one of them",
                           EXPOSED_PORTS_MAX);

    Forwarder forwarder = {sandbox, mapping->guest_port, listener, lifeline};
    int r = detached_process_start(forward, &forwarder, (int[]){listener, lifeline}, 2);
    if (r < 0) {
        *entry = 0;
        return error_system(error, r, "cannot start the process that forwards the port");
    }
    return 0;
}

int exposed_ports_add(ExposedPorts *ports, const char *sandbox, uint16_t guest_port, int lifeline,
                      char **ret_url, Error *error) {
    PortMapping mapping = {.address = {"127.0.0.1"}, .guest_port = guest_port};

    if (!find_published(sandbox, &mapping) && !find_exposed(ports, &mapping)) {
        int r = start_forwarder(ports, sandbox, lifeline, &mapping, error);
        if (r < 0)
            return r;
    }
    char *url = text_format("http://%s/", format_host_side(&mapping).text);
    if (!url)
        return error_oom(error);
    *ret_url = url;
    return 0;
}
