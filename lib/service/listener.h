/* Accepting connections, and starting a process for each. Every front that speaks HTTP works so. */
#pragma once

#include <systemd/sd-event.h>

#include "seats.h"
#include "settings.h"
#include "tls-settings.h"

typedef struct Server {
    const char *program; /* Its socket unit and its man page have this name too. */
    Key max_connections; /* The key of sbx.conf that limits the connections. */
    int (*load_tls)(Tls *tls, Error *error);

    /* Runs in the connection's own process, which exits afterwards. `fd` is non-blocking. It is local if
     * it came through the socket that systemd has named "local". */
    void (*serve)(int fd, bool is_local, Seat *seat, const Tls *tls);

    /* These two are optional. They run in the listening process, and must not wait. The first answers a
     * connection that cannot be given a process. The second follows the crash of a connection's process. */
    void (*turn_away)(int fd, const char *why);
    void (*after_crash)(sd_event *loop);
} Server;

/* Serves the sockets that systemd has passed. Returns only on failure. */
int listener_run(Server *server, Error *error);
