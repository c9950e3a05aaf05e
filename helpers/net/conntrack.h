/* Removes connections from the kernel's table for this process's network namespace. */
#pragma once

#include "destination.h"

/* Removes the connections whose source is in the range, except those from the subnets of the listed devices.
 */
int conntrack_forget(Range sources, const Buffer *spared_devices);

typedef struct TrackedConnection {
    uint32_t source, destination;
    uint16_t source_port, destination_port; /* These are 0 for a ping. */
    uint32_t answered_by;                   /* This differs from the destination after a redirection. */
    bool is_open_tcp;                       /* The handshake is done, and at most one end has closed it. */
} TrackedConnection;

typedef bool (*ConnectionTest)(const TrackedConnection *connection, void *userdata);

/* Removes each connection for which the test returns true. */
int conntrack_delete_if(ConnectionTest test, void *userdata);
