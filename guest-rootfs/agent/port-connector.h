/* Connects to ports on the guest's loopback for the host, and carries those connections over the link. */
#pragma once

#include <poll.h>

#include "port-stream.h"

#define PORTS_POLL_MAX PORT_CONNECTIONS_MAX

/* Resets every connection, for a new supervisor that knows none of them. */
void ports_reset(void);
/* It sends nothing, because the host may be saving the guest. ports_settle() acts on the frame. */
int ports_handle_frame(const Frame *frame);
void ports_settle(Link *link);

/* Returns how many entries it filled. ports_dispatch() takes the same entries after the poll. */
size_t ports_prepare_poll(const Link *link, struct pollfd *fds);
void ports_dispatch(Link *link, const struct pollfd *fds, size_t count);
