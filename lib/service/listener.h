/* Accepting connections, and starting a process for each. The API and the preview listener both work so. */
#pragma once

#include <systemd/sd-event.h>

#include "seats.h"
#include "settings.h"
#include "tls-settings.h"

typedef struct Server {
    /* The sockets that systemd has passed. The one named "local" is for callers who are known by uid. */
    int listener_count;
    char *const *listener_names;
    const Tls *tls;

    /* Runs in the connection's own process, which exits afterwards. `fd` is non-blocking. */
    void (*serve)(int fd, bool is_local, Seat *seat, const Tls *tls);

    /* These two are optional. They run in the listening process, and must not wait. The first answers a
     * connection that cannot be given a process. The second follows the crash of a connection's process. */
    void (*turn_away)(int fd, const char *why);
    void (*after_crash)(sd_event *loop);
} Server;

/* Sets up what the connections' processes share: libsodium, the rate limits, and as many seats as the key of
 * sbx.conf says. */
int listener_init(Key max_connections, Error *error);
/* Returns only on failure. */
int listener_run(Server *server);
