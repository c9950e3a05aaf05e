#include "port-listeners.h"

#include "journal.h"
#include "text.h"

/* The rest of the socket unit's settings are in a drop-in, and the service has a unit file. */
static int start_listener(sd_bus *bus, const char *instance, const char *address, Error *error) {
    auto_free char *socket_unit = text_format("sbx-port@%s.socket", instance);
    auto_free char *service_unit = text_format("sbx-port@%s.service", instance);

    /* systemd would also take a path, and make a socket there as root. */
    if (!socket_unit || !service_unit || address[strspn(address, "0123456789abcdef.:[]")] != '\0')
        return error_set(error, EPROTO, "the description of a listener is not valid");
    int r = manager_call(bus, "StartTransientUnit", NULL, error, "ssa(sv)a(sa(sv))", socket_unit, "fail", 1,
                         "Listen", "a(ss)", 1, "Stream", address, 0);
    if (r < 0)
        return r;
    if (unit_run_job(bus, -1, "StartUnit", service_unit, NULL, error) > 0)
        return 0;
    error_set(error, EADDRINUSE, "cannot publish %s: the port is in use, or this host has no such address",
              address);
    return error_reason(error, EADDRINUSE, "port_in_use");
}

int port_listeners_start(sd_bus *bus, const json_t *listeners, bool is_paused, Error *error) {
    for (size_t i = 0; i < json_array_size(listeners); i++) {
        const json_t *each = json_array_get(listeners, i);

        int r = start_listener(bus, json_get_text(each, "instance", ""), json_get_text(each, "address", ""),
                               error);
        if (r < 0 && !is_paused)
            return r;
        /* The port was taken after a reboot. A refusal would strand the paused sandbox. */
        if (r < 0)
            journal_log(EVENT_WARNING, LOG_WARNING, NULL, "A port of a paused sandbox stays closed: %s.",
                        error->message);
        *error = (Error){0};
    }
    return 0;
}
