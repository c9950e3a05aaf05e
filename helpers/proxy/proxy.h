/* The proxy's process, from the point where it has given up root. */
#pragma once

#include "base.h"

/* The first four are bound to PROXY_ADDRESS. */
typedef struct ProxySockets {
    int dns_datagrams, dns_streams, relay, reload;
    int resolver;
} ProxySockets;

/* Serves the guest until the supervisor has gone, and returns the exit code. `resolver` is the socket to the
 * resolver. It refuses to run as root. */
int proxy_run(const char *job, int resolver);
